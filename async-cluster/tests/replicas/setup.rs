//! Connecting, creating the tables, and namespaces.

use springtide_cluster::sqlx::Sqlite;
use springtide_cluster::sqlx::pool::PoolOptions;
use springtide_cluster::{Cluster, render_schema};

use crate::database::read_variable;
use crate::harness::{TestCluster, assert_contains, assert_setup_error};
use crate::protocol::{Call, Command, Phase, StoreOptions};

pub(crate) fn replicas_create_the_tables_concurrently(cluster: &mut TestCluster) {
    cluster.start_replicas::<6>();
    assert_eq!(cluster.database.fetch_number("SELECT count(*) FROM {format}"), 1);
    assert_eq!(cluster.database.fetch_number("SELECT version FROM {format}"), 2);
}

pub(crate) fn refuses_newer_format(cluster: &mut TestCluster) {
    let (scheme, rest) = cluster.database.url.split_once(':').unwrap();
    drop(cluster.connect(&format!(" {}:{rest}\n", scheme.to_uppercase())).unwrap());
    cluster.database.execute("UPDATE {format} SET version = 3");
    assert_setup_error(
        cluster.connect(&cluster.database.url),
        "has format 3, and this build knows formats up to 2",
    );
}

pub(crate) fn creates_objects_only_in_its_namespace(cluster: &mut TestCluster) {
    const COUNT_SQLITE: &str =
        "SELECT count(*) FROM sqlite_master WHERE tbl_name NOT GLOB 'springtide_*'";
    const COUNT_POSTGRES: &str =
        "SELECT (SELECT count(*) FROM pg_extension) + (SELECT count(*) FROM pg_proc)
         + (SELECT count(*) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname NOT IN ('springtide', 'pg_toast'))";

    let database = cluster.database.clone();
    let tables = ["jobs", "workers", "calls", "_sqlx_migrations"];
    for table in tables {
        database.execute(&format!(
            "CREATE TABLE {table} (number bigint); INSERT INTO {table} VALUES (7)"
        ));
    }
    if !database.is_sqlite() {
        database
            .execute("CREATE FUNCTION generate_ulid() RETURNS bigint LANGUAGE sql AS 'SELECT 7'");
    }
    let count_other_objects =
        || database.fetch_number(if database.is_sqlite() { COUNT_SQLITE } else { COUNT_POSTGRES });
    let count_before = count_other_objects();
    let [replica] = cluster.start_replicas();
    assert_eq!(cluster.run_call(replica, Call::Wide(1, None)), Ok(1));

    assert_eq!(count_other_objects(), count_before);
    // The test's role has the schema's name, so the schema is now first on its `search_path`.
    for table in tables {
        assert_eq!(database.fetch_number(&format!("SELECT number FROM {table}")), 7);
    }
    let check = if database.is_sqlite() {
        "SELECT 7 FROM pragma_journal_mode WHERE journal_mode = 'wal'"
    } else {
        "SELECT generate_ulid()"
    };
    assert_eq!(database.fetch_number(check), 7);
}

pub(crate) fn namespaces_share_nothing(cluster: &mut TestCluster) {
    if !cluster.database.is_sqlite() {
        cluster.database.execute(crate::jobs::CREATE_SHEDLOCK);
    }
    cluster.write_config("once = '0s'");
    let replicas = [(None, false), (Some("shop"), false), (Some("user"), true)].map(
        |(namespace, uses_pool)| {
            cluster.options.namespace = namespace.map(str::to_owned);
            cluster.options.uses_application_pool = uses_pool;
            cluster.start_replicas::<1>()[0]
        },
    );
    cluster.wait_for_events(3, "no_rerun", Phase::Started);
    let ids = replicas.map(|replica| {
        let (id, is_new) = cluster
            .try_store_call(replica, Call::Wide(1, None), StoreOptions::from_key("k"))
            .unwrap();
        assert!(is_new);
        assert_eq!(cluster.wait_for_result(replica, &id), Ok(1));
        cluster.wait_until("its heartbeat", |cluster| {
            cluster.read_status(replica).replicas.len() == 1
        });
        id
    });
    assert_contains(
        &cluster.wait_for_result::<u32>(replicas[0], &ids[1]).unwrap_err(),
        "there is no call",
    );

    // A URL and a pool name the same namespace.
    cluster.options.uses_application_pool = false;
    let [fourth] = cluster.start_replicas();
    assert_eq!(cluster.wait_for_result(fourth, &ids[2]), Ok(1));
    assert_setup_error(
        cluster.connect(&format!("{}?namespace=a;b", cluster.database.url)),
        "`namespace` must have",
    );
}

pub(crate) fn refuses_other_default_schema_without_namespace(cluster: &mut TestCluster) {
    cluster.database.execute("CREATE SCHEMA staging");
    drop(cluster.connect(&cluster.database.url).unwrap());
    let url = format!("{}?options[search_path]=staging", cluster.database.url);
    for expected_text in ["`staging`", "`public`", "`?namespace=<name>`", "`?namespace=springtide`"]
    {
        assert_setup_error(cluster.connect(&url), expected_text);
    }
    for namespace in ["staging", "springtide"] {
        drop(cluster.connect(&format!("{url}&namespace={namespace}")).unwrap());
    }
    drop(cluster.connect(&cluster.database.url).unwrap());

    let url = format!("{}?options[search_path]=shop,public&namespace=shop", cluster.database.url);
    assert_setup_error(
        cluster.connect(&url),
        "would replace `public` as this role's default schema",
    );
}

/// On PostgreSQL the replica has only the privileges that the manual lists.
pub(crate) fn runs_on_printed_schema(cluster: &mut TestCluster) {
    let database = cluster.database.clone();
    database.execute(&render_schema(database.dialect, Some("shop")).unwrap());
    if !database.is_sqlite() {
        database.execute(
            "GRANT USAGE ON SCHEMA shop TO restricted;
             GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA shop TO restricted",
        );
        cluster.options.url = database.url.replace("//springtide:", "//restricted:");
    }
    cluster.options.namespace = Some("shop".to_owned());
    cluster.options.keep_finished_secs = Some(1);
    cluster.write_config("by_rate = '0s'");
    let [replica] = cluster.start_replicas();
    let (id, _) =
        cluster.try_store_call(replica, Call::Panic, StoreOptions::from_key("k")).unwrap();
    cluster.wait_for_result::<()>(replica, &id).unwrap_err();
    assert_eq!(cluster.request(replica, &Command::Discard(id)), Ok(true));
    cluster.wait_for_events(15, "by_rate", Phase::Finished);
    assert_eq!(
        (cluster.read_status(replica).replicas.len(), cluster.read_problem(replica)),
        (1, None)
    );
}

pub(crate) fn runs_without_statement_cache(cluster: &mut TestCluster) {
    cluster.options.url += "?statement-cache-capacity=0";
    for uses_application_pool in [false, true] {
        cluster.options.uses_application_pool = uses_application_pool;
        let [replica] = cluster.start_replicas();
        assert_eq!(cluster.run_call(replica, Call::Wide(1, None)), Ok(1));
        cluster.execute(replica, &Command::ShutDown);
    }
}

pub(crate) fn names_pgbouncer_settings_that_cannot_work(cluster: &mut TestCluster) {
    let connect = |url: String| cluster.connect(&url).unwrap_err().to_string();
    let error = connect(format!("{}?options[search_path]=public", cluster.database.replica_url));
    assert_contains(&error, "PgBouncer, add the parameter to its `ignore_startup_parameters`");
    let error = connect(format!("{}/statement_mode", read_variable("CLUSTER_TEST_PGBOUNCER")));
    assert_contains(&error, "set PgBouncer's `pool_mode` to `transaction`");

    cluster.start_replicas::<1>();
    cluster.wait_until("the replica to detect the pooler", |cluster| {
        cluster.format_log().iter().any(|line| line.contains("a connection pooler is in use"))
    });
}

pub(crate) fn refuses_unsuitable_sqlite_database(cluster: &mut TestCluster) {
    for url in ["sqlite::memory:", "sqlite://"] {
        assert_setup_error(cluster.connect(url), "must be a file");
    }
    for url in ["", "jobs.db", "mysql://db/shop"] {
        assert_setup_error(cluster.connect(url), "must look like `sqlite://jobs.db`");
    }
    assert_setup_error(cluster.connect("jdbc:postgresql://db/shop"), "remove the `jdbc:`");

    let database = &cluster.database;
    database.execute("CREATE TABLE shop_calls (number bigint); INSERT INTO shop_calls VALUES (7)");
    let error = cluster.connect(&format!("{}?namespace=shop", database.url)).unwrap_err();
    assert_contains(&error.to_string(), "table shop_calls already exists");
    assert_eq!(database.fetch_number("SELECT count(*) FROM sqlite_master"), 1);

    let result = database.tokio.block_on(async {
        let pool =
            PoolOptions::<Sqlite>::new().max_connections(2).connect(&database.url).await.unwrap();
        Cluster::from_pool(&pool).await
    });
    assert_setup_error(result, "`max_connections` is 2");
}

pub(crate) fn password_appears_in_no_message(cluster: &mut TestCluster) {
    let password = cluster.database.url.split([':', '@']).nth(2).unwrap().to_owned();
    let error = cluster
        .connect(&cluster.database.url.replace(&password, &format!("{password}x")))
        .unwrap_err();
    assert_contains(&error.to_string(), "password authentication failed");
    let mut messages = vec![format!("{error} {error:?}")];

    cluster.options.logs_everything = true;
    for uses_application_pool in [false, true] {
        cluster.options.uses_application_pool = uses_application_pool;
        let [replica] = cluster.start_replicas();
        messages.extend(cluster.run_call::<()>(replica, Call::Panic).err());
        messages.push(format!("{:?}", cluster.read_status(replica)));
    }
    messages.extend(cluster.format_log());
    assert!(
        messages.iter().any(|message| message.contains("Cluster { database: Postgres")),
        "the log is read"
    );
    assert_eq!(messages.iter().find(|message| message.contains(&password)), None);
}
