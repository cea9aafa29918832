//! Parses a database URL.
//!
//! No message here repeats any part of a URL: in a malformed one, any part may be the password.

use springtide::cluster::ClusterError;

use super::error::create_setup_error;
use super::namespace::Namespace;
use super::pool::{Pool, create_pool_options};

/// Returns a pool that has not connected yet.
pub(crate) fn parse_url(url: &str) -> Result<(Pool, Namespace), ClusterError> {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
    let create_pool = match scheme.to_ascii_lowercase().as_str() {
        "sqlite" | "sqlite3" => sqlite::create_pool,
        "postgres" | "postgresql" => postgres::create_pool,
        "jdbc" => {
            return Err(create_setup_error("this is a JDBC URL; remove the `jdbc:` at its start"));
        }
        _ => {
            return Err(create_setup_error(
                "the URL must look like `sqlite://jobs.db` or `postgres://user:password@host/database`",
            ));
        }
    };
    let (rest, namespace) = extract_namespace(rest)?;
    Ok((create_pool(&rest)?, namespace))
}

/// Returns `url` without its `namespace` parameter, which sqlx does not know.
fn extract_namespace(url: &str) -> Result<(String, Namespace), ClusterError> {
    let Some((base, query)) = url.split_once('?') else {
        return Ok((url.to_owned(), Namespace::default()));
    };
    let (mut namespace, mut other_parameters) = (Namespace::default(), Vec::new());
    for parameter in query.split('&') {
        match parameter.split_once('=') {
            Some((key, name)) if key.eq_ignore_ascii_case("namespace") => {
                if namespace.is_explicit {
                    return Err(create_setup_error("the URL has two `namespace` parameters"));
                }
                namespace = Namespace::parse(name)?;
            }
            _ => other_parameters.push(parameter),
        }
    }
    Ok((format!("{base}?{}", other_parameters.join("&")), namespace))
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn create_feature_error(feature: &str) -> ClusterError {
    create_setup_error(format_args!(
        "this URL needs the `{feature}` feature of `springtide-cluster`"
    ))
}

mod sqlite {
    use super::{ClusterError, Pool};

    #[cfg(not(feature = "sqlite"))]
    pub(super) fn create_pool(_: &str) -> Result<Pool, ClusterError> {
        Err(super::create_feature_error("sqlite"))
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn create_pool(rest: &str) -> Result<Pool, ClusterError> {
        use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};

        let options: SqliteConnectOptions = format!("sqlite:{rest}").parse().map_err(|_| {
            super::create_setup_error(
                "a SQLite URL is a path, as in `sqlite://jobs.db`, and its parameters are \
                 `namespace`, `mode`, `cache`, `immutable` and `vfs`",
            )
        })?;
        let options = options.create_if_missing(true).synchronous(SqliteSynchronous::Full);
        Ok(Pool::Sqlite(super::create_pool_options().connect_lazy_with(options)))
    }
}

#[cfg(not(feature = "postgres"))]
mod postgres {
    use super::{ClusterError, Pool};

    pub(super) fn create_pool(_: &str) -> Result<Pool, ClusterError> {
        Err(super::create_feature_error("postgres"))
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use sqlx::ConnectOptions;
    use sqlx::postgres::PgConnectOptions;
    use url::{Position, Url};

    use super::{ClusterError, Pool, create_pool_options, create_setup_error};

    /// What sqlx understands. It would log any other parameter with its value.
    const PARAMETERS: &[&str] = &[
        "application_name",
        "dbname",
        "host",
        "hostaddr",
        "options",
        "password",
        "port",
        "ssl-ca",
        "ssl-cert",
        "ssl-key",
        "ssl-mode",
        "ssl-root-cert",
        "sslcert",
        "sslkey",
        "sslmode",
        "sslrootcert",
        "statement-cache-capacity",
        "user",
    ];

    const ENCODING_HINT: &str = "in a user name or password, write `/` as %2F, `?` as %3F, \
                                 `#` as %23, `&` as %26 and `@` as %40";

    pub(super) fn create_pool(rest: &str) -> Result<Pool, ClusterError> {
        // PgBouncer rejects `extra_float_digits` by default, and no query here returns a float.
        let options = parse_options(rest)?.extra_float_digits(None);
        Ok(Pool::Postgres(create_pool_options().connect_lazy_with(options)))
    }

    pub(super) fn parse_options(rest: &str) -> Result<PgConnectOptions, ClusterError> {
        let create_error =
            || create_setup_error(format_args!("the PostgreSQL URL is malformed; {ENCODING_HINT}"));
        let mut url = Url::parse(&format!("postgres:{rest}")).map_err(|_| create_error())?;
        // A bare `/`, `?` or `#` in a password ends the authority early, and the server would
        // then quote the rest as the name of a database.
        if !url.has_authority() || url[Position::BeforePath..].contains(['@', '#']) {
            return Err(create_error());
        }
        let parameters: Vec<_> = (url.query_pairs())
            .map(|(key, value)| (key.to_ascii_lowercase(), value.into_owned()))
            .collect();
        let is_known = |key: &str| PARAMETERS.contains(&key) || key.starts_with("options[");
        if let Some(index) = parameters.iter().position(|(key, _)| !is_known(key)) {
            return Err(create_setup_error(format_args!(
                "parameter number {} of the PostgreSQL URL, not counting `namespace`, is none of \
                 {}; remove it, and {ENCODING_HINT}",
                index + 1,
                PARAMETERS.join(", "),
            )));
        }
        url.query_pairs_mut().clear().extend_pairs(parameters);
        PgConnectOptions::from_url(&url).map_err(|_| {
            create_setup_error(
                "the PostgreSQL URL has an invalid value; check `sslmode`, `port` and `hostaddr`",
            )
        })
    }
}

#[cfg(all(test, feature = "postgres", feature = "sqlite"))]
mod tests {
    use springtide::cluster::ClusterErrorKind;

    use super::*;

    #[test]
    fn rejects_malformed_url_without_quoting_it() {
        for rest in [
            "//app:hunter2/x@db/app",
            "//app:12/hunter2@db/app",
            "//app:12?hunter2@db/app",
            "//app:12#hunter2@db/app",
            "//app:12?namespace=hunter2@db/app",
            "app:hunter2@db/app",
            "//db/app?pwd=hunter2",
            "//db/app?password=a&hunter2",
            "//db/app?sslmode=hunter2",
            "//db/app?namespace=a&namespace=hunter2",
        ] {
            let error = parse_url(&format!("postgres:{rest}")).map(drop).unwrap_err();
            assert_eq!(error.kind(), ClusterErrorKind::Setup, "{rest}");
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn matches_parameters_in_any_case() {
        let url = "//app:p%40ss@db:6000/shop?NameSpace=eu&Application_Name=a%20b";
        let (rest, namespace) = extract_namespace(url).unwrap();
        let options = postgres::parse_options(&rest).unwrap();
        assert_eq!(
            (options.get_host(), options.get_port(), options.get_database()),
            ("db", 6000, Some("shop"))
        );
        assert_eq!((options.get_application_name(), namespace.as_str()), (Some("a b"), "eu"));
    }

    #[tokio::test]
    async fn sqlite_syncs_every_commit() {
        const FULL: i64 = 2;
        let directory = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/jobs.db?namespace=shop", directory.path().display());
        let Ok((Pool::Sqlite(pool), _)) = parse_url(&url) else { panic!("expected SQLite") };
        let mode: i64 = sqlx::query_scalar("PRAGMA synchronous").fetch_one(&pool).await.unwrap();
        assert_eq!(mode, FULL);
    }
}
