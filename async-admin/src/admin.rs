//! The builder of the admin's router and server.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::{io, thread};

use axum::Router;
use axum::http::request::Parts;
use serde_json::Value;
use springtide::Handle;

use crate::access::{Access, ArgumentPolicy, Closed, OwnAuthentication, Role, Token};
use crate::context::Context;
use crate::problems::Thresholds;
use crate::routes::create_router;

/// The admin of one runtime. It has a router only once it has authentication: give it a
/// [`token`](Self::token), or [the application's own authentication](Self::authenticate_with).
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// let router = springtide_admin::Admin::new(&runtime).token("s3cret").router();
/// # Ok::<(), anyhow::Error>(())
/// ```
///
/// ```compile_fail,E0599
/// # let runtime = springtide::Runtime::builder().start().unwrap();
/// let open_to_all = springtide_admin::Admin::new(&runtime).router();
/// ```
#[derive(Debug)]
#[must_use = "an `Admin` does nothing until `.router()` or `.serve(port)`"]
pub struct Admin<A = Closed> {
    runtime: Handle,
    thresholds: Thresholds,
    arguments: ArgumentPolicy,
    access: A,
}

impl Admin {
    /// An admin for `runtime`, which it does not keep running.
    pub fn new(runtime: &Handle) -> Self {
        let (thresholds, arguments) = Default::default();
        Self { runtime: runtime.clone(), thresholds, arguments, access: Closed }
    }

    /// Accepts requests with `Authorization: Bearer <secret>`. White space around the secret, such
    /// as a file's last line break, is ignored.
    ///
    /// # Panics
    ///
    /// If the secret is empty, or has a control character, which no client could send.
    #[track_caller]
    pub fn token(self, secret: impl Into<String>) -> Admin<Token> {
        let mut token = Token::default();
        token.add_secret(&secret.into(), Role::ReadWrite);
        self.with_access(token)
    }

    /// Accepts the requests for which `identify` returns an operator's name, which is logged
    /// with each change. It usually reads what the application's own middleware has put into the
    /// request's extensions.
    ///
    /// Cookies are safe here: a change that a browser sends for another site's page is refused.
    ///
    /// ```
    /// #[derive(Clone)]
    /// struct User {
    ///     name: String,
    ///     is_operator: bool,
    /// }
    ///
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let router = springtide_admin::Admin::new(&runtime)
    ///     .authenticate_with(|request| {
    ///         let user = request.extensions.get::<User>()?;
    ///         user.is_operator.then(|| user.name.clone())
    ///     })
    ///     .router();
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn authenticate_with(
        self,
        identify: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Admin<OwnAuthentication> {
        let authorize = Box::new(|_: &Parts| Role::ReadWrite);
        self.with_access(OwnAuthentication { identify: Box::new(identify), authorize })
    }

    fn with_access<A>(self, access: A) -> Admin<A> {
        let Self { runtime, thresholds, arguments, .. } = self;
        Admin { runtime, thresholds, arguments, access }
    }
}

impl<A> Admin<A> {
    /// Sets what health counts as a problem. [`Thresholds`] has an example.
    pub fn thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// Sets the lowest role that sees the arguments and keys of stored calls and schedules. They
    /// can hold secrets, so it is [`Role::ReadWrite`] unless set.
    ///
    /// ```
    /// use springtide_admin::{Admin, Role};
    ///
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let admin = Admin::new(&runtime).show_arguments_to(Role::ReadOnly);
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn show_arguments_to(mut self, role: Role) -> Self {
        self.arguments.min_role = role;
        self
    }

    /// Has `redact` edit arguments before any operator sees them. It receives the function's name
    /// and a JSON object with a key for each parameter. The stored call does not change. Several
    /// closures run in the order in which they were added.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let admin = springtide_admin::Admin::new(&runtime).redact_arguments(|_function, arguments| {
    ///     if let Some(password) = arguments.get_mut("password") {
    ///         *password = "[redacted]".into();
    ///     }
    /// });
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn redact_arguments(
        mut self,
        redact: impl Fn(&str, &mut Value) + Send + Sync + 'static,
    ) -> Self {
        self.arguments.redactors.push(Box::new(redact));
        self
    }

    fn build_router(self, into_access: fn(A) -> Access) -> Router {
        let Self { runtime, thresholds, arguments, access } = self;
        create_router(Context::start(runtime, thresholds, arguments, into_access(access)))
    }
}

impl Admin<Token> {
    /// Also accepts `secret`, with [`Role::ReadOnly`]. Give this one to Prometheus.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let admin = springtide_admin::Admin::new(&runtime).token("s3cret").read_only_token("v1ewer");
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the secret is empty, has a control character, or equals the admin token.
    #[track_caller]
    pub fn read_only_token(mut self, secret: impl Into<String>) -> Self {
        self.access.add_secret(&secret.into(), Role::ReadOnly);
        self
    }

    /// The dashboard and every endpoint, to serve as it is or under any path.
    ///
    /// Axum's `nest_service("/admin", ..)` serves the page at `/admin` and `/admin/`; its `nest`
    /// serves it only at the path as written.
    pub fn router(self) -> Router {
        self.build_router(Access::Token)
    }

    /// Serves the [`router`](Self::router) at `127.0.0.1:port` until the runtime begins to shut
    /// down, and returns the address. Port 0 is any free one. It has a thread of its own, so the
    /// program needs no web server and no tokio runtime.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let address = springtide_admin::Admin::new(&runtime).token("s3cret").serve(0)?;
    /// println!("the dashboard is at http://{address}/");
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the port is taken, or no thread can be started.
    pub fn serve(self, port: u16) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            let advice = "choose another port, or 0 for any free one";
            let message = format!("the admin cannot listen on port {port}: {error}; {advice}");
            io::Error::new(error.kind(), message)
        })?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (shutdown, router) = (self.runtime.shutting_down(), self.router());

        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _entered = tokio.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let server = async move {
            tokio::select! {
                _ = axum::serve(listener, router) => {}
                () = shutdown => {}
            }
        };
        thread::Builder::new()
            .name("springtide-admin".into())
            .spawn(move || tokio.block_on(server))?;
        Ok(address)
    }
}

impl Admin<OwnAuthentication> {
    /// Has `authorize` decide the role of each authenticated request. Without it, every operator
    /// has [`Role::ReadWrite`].
    ///
    /// ```
    /// use springtide_admin::{Admin, Role};
    ///
    /// #[derive(Clone)]
    /// struct User {
    ///     name: String,
    ///     is_on_call: bool,
    /// }
    ///
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let router = Admin::new(&runtime)
    ///     .authenticate_with(|request| Some(request.extensions.get::<User>()?.name.clone()))
    ///     .authorize_with(|request| match request.extensions.get::<User>() {
    ///         Some(user) if user.is_on_call => Role::ReadWrite,
    ///         _ => Role::ReadOnly,
    ///     })
    ///     .router();
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn authorize_with(
        mut self,
        authorize: impl Fn(&Parts) -> Role + Send + Sync + 'static,
    ) -> Self {
        self.access.authorize = Box::new(authorize);
        self
    }

    /// The dashboard and every endpoint, to serve under any path inside the application's
    /// middleware.
    pub fn router(self) -> Router {
        self.build_router(Access::Own)
    }
}
