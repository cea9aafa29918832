//! Tests with real processes. This program is also the replica that they start.
//!
//! The scenarios that need PostgreSQL, PgBouncer or libfaketime run with `--ignored`, which
//! `.ci/steps/50-postgres.sh` passes after it has started the servers.

mod calls;
mod clocks;
mod control;
mod crashes;
mod database;
mod harness;
mod jobs;
mod limits;
mod outages;
mod protocol;
mod replica;
mod schedule_commands;
mod schedules;
mod setup;
mod soak;
mod transactions;
mod upgrade;
mod work;

use std::sync::{PoisonError, RwLock};

use libtest_mimic::{Arguments, Trial};

use self::database::Target;
use self::harness::TestCluster;

/// The scenarios mostly wait, so several fit on one core.
const THREAD_COUNT: usize = 6;

/// Write-locked by the scenarios that stop the server.
static SERVER: RwLock<()> = RwLock::new(());

type Scenario = (&'static str, fn(&mut TestCluster));

#[derive(Clone, Copy, PartialEq)]
enum Requirement {
    None,
    /// Something that the CI step installs.
    Tools,
    ExclusiveServer,
}

macro_rules! scenarios {
    ($($module:ident::$scenario:ident),* $(,)?) => {
        &[$((concat!(stringify!($module), "::", stringify!($scenario)), $module::$scenario)),*]
    };
}

const ON_BOTH: &[Scenario] = scenarios![
    calls::saturated_replica_keeps_its_calls_and_its_limit,
    calls::stores_one_call_for_each_key,
    calls::never_starts_delayed_call_early,
    calls::retries_kills_and_requeues_failing_call,
    calls::refuses_values_that_cannot_be_stored,
    calls::keeps_and_reports_calls_that_this_build_cannot_run,
    calls::reports_blocked_calls_of_unknown_function,
    calls::prunes_succeeded_calls_but_not_dead_ones,
    calls::stores_unawaited_calls_at_shutdown,
    calls::releases_prefetched_calls_to_idle_replica,
    calls::releases_unstarted_calls_behind_blocking_ones,
    calls::parents_await_children_on_one_executor,
    calls::runs_awaited_calls_during_shutdown,
    calls::refused_outcome_stops_no_other_call,
    control::cancels_a_call_on_another_replica_within_2_seconds,
    control::cancellation_survives_a_kill,
    control::pruning_a_cancelled_call_keeps_its_successors_key,
    control::pause_holds_on_every_replica_and_across_restarts,
    control::each_continuation_runs_once_after_its_last_member,
    control::shutdown_stores_a_dropped_batch,
    crashes::takes_over_work_within_15_seconds_of_kill,
    crashes::loses_no_call_when_every_replica_is_killed,
    crashes::frozen_replica_cancels_work_that_was_taken_over,
    crashes::call_that_crashes_its_replicas_becomes_dead,
    crashes::work_aborted_by_shutdown_continues_elsewhere,
    jobs::claims_no_occurrence_twice,
    jobs::renews_lease_during_long_run,
    jobs::applies_missed_policy_after_downtime,
    jobs::pause_applies_on_every_replica,
    jobs::manual_run_acquires_the_lease,
    jobs::slow_claim_does_not_turn_overlaps_into_misses,
    jobs::queues_first_overlapped_occurrence,
    jobs::uses_one_zone_and_knows_next_run_at_start,
    jobs::runs_no_occurrence_from_disabled_period,
    limits::three_replicas_keep_the_limits_through_a_kill,
    limits::removing_a_limit_unblocks_its_calls,
    limits::raising_a_limit_unblocks_its_calls,
    outages::shutdown_reports_calls_that_were_not_stored,
    outages::heartbeats_continue_with_exhausted_pool,
    outages::heartbeats_continue_with_blocked_application,
    outages::heartbeats_continue_while_arguments_are_decoded,
    outages::releases_call_whose_claim_response_was_lost,
    schedules::stores_each_occurrence_once_through_kills,
    schedules::edit_applies_on_other_replicas,
    schedules::catches_up_after_a_day_of_downtime,
    schedules::continues_after_clock_is_set_back,
    schedules::waits_for_unfinished_call,
    schedules::changes_schedule_only_with_commit,
    schedules::unreadable_trigger_stops_no_other_schedule,
    schedules::stores_zone_of_cron_trigger,
    schedules::job_override_lasts_until_reset_or_new_declaration,
    schedules::job_history_is_bounded_and_equal_on_all_replicas,
    setup::replicas_create_the_tables_concurrently,
    setup::refuses_newer_format,
    setup::creates_objects_only_in_its_namespace,
    setup::namespaces_share_nothing,
    setup::runs_on_printed_schema,
    transactions::stores_call_only_with_commit,
    upgrade::imports_calls_in_every_state,
    upgrade::imports_jobs_with_pauses_and_aborted_runs,
    upgrade::refuses_while_format_1_replica_is_alive,
    upgrade::failed_import_changes_nothing,
    upgrade::only_default_namespace_imports,
];

const ON_SQLITE: &[Scenario] = scenarios![
    outages::survives_long_write_lock,
    outages::shutdown_reports_job_commands_that_were_not_stored,
    setup::refuses_unsuitable_sqlite_database,
    transactions::await_inside_write_transaction_points_to_store_in,
];

const ON_SQLITE_WITH_FAKETIME: &[Scenario] = scenarios![
    soak::keeps_guarantees_through_faults,
    clocks::rate_window_starts_again,
    clocks::continuation_follows_its_members,
    clocks::delay_starts_again,
    clocks::schedule_continues,
    clocks::debounce_keeps_call_that_was_stored_last,
    jobs::continues_after_clock_is_set_back,
];

const ON_POSTGRES: &[Scenario] = scenarios![
    clocks::debounce_keeps_call_that_was_stored_last,
    jobs::tolerates_different_clocks_and_zones,
    jobs::shares_lease_with_shedlock,
    outages::keeps_connection_limit_while_table_is_locked,
    schedules::locked_schedule_delays_no_other,
    setup::refuses_other_default_schema_without_namespace,
    setup::runs_without_statement_cache,
    setup::password_appears_in_no_message,
    transactions::locked_key_delays_only_its_own_calls,
    transactions::taken_key_does_not_abort_repeatable_read,
];

const ON_PGBOUNCER: &[Scenario] = scenarios![
    setup::names_pgbouncer_settings_that_cannot_work,
    calls::stores_one_call_for_each_key,
    calls::retries_kills_and_requeues_failing_call,
    control::each_continuation_runs_once_after_its_last_member,
    crashes::loses_no_call_when_every_replica_is_killed,
    jobs::claims_no_occurrence_twice,
    limits::three_replicas_keep_the_limits_through_a_kill,
    schedules::changes_schedule_only_with_commit,
    setup::replicas_create_the_tables_concurrently,
    transactions::stores_call_only_with_commit,
    transactions::locked_key_delays_only_its_own_calls,
    upgrade::imports_jobs_with_pauses_and_aborted_runs,
];

fn main() -> anyhow::Result<()> {
    if let Ok(options) = std::env::var(protocol::OPTIONS) {
        return replica::run(&serde_json::from_str(&options)?);
    }
    let groups: [(&[Scenario], _, _); _] = [
        (ON_SQLITE, Target::Sqlite, Requirement::None),
        (ON_BOTH, Target::Sqlite, Requirement::None),
        (ON_SQLITE_WITH_FAKETIME, Target::Sqlite, Requirement::Tools),
        (ON_POSTGRES, Target::Postgres, Requirement::Tools),
        (ON_BOTH, Target::Postgres, Requirement::Tools),
        (
            scenarios![
                calls::stores_any_text_in_latin1_database,
                schedules::edit_applies_on_other_replicas
            ],
            Target::Latin1,
            Requirement::Tools,
        ),
        (ON_PGBOUNCER, Target::PgBouncer, Requirement::Tools),
        (
            scenarios![outages::survives_server_restart, soak::keeps_guarantees_through_faults],
            Target::Postgres,
            Requirement::ExclusiveServer,
        ),
    ];
    let trials = groups.into_iter().flat_map(|(scenarios, target, requirement)| {
        scenarios.iter().map(move |scenario| create_trial(*scenario, target, requirement))
    });
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREAD_COUNT);
    libtest_mimic::run(&arguments, trials.collect()).exit()
}

fn create_trial((name, scenario): Scenario, target: Target, requirement: Requirement) -> Trial {
    let run = move || {
        let is_exclusive = requirement == Requirement::ExclusiveServer;
        let _exclusive =
            is_exclusive.then(|| SERVER.write().unwrap_or_else(PoisonError::into_inner));
        let _shared =
            (!is_exclusive).then(|| SERVER.read().unwrap_or_else(PoisonError::into_inner));
        scenario(&mut TestCluster::new(target));
        Ok(())
    };
    Trial::test(format!("{target:?}::{name}").to_lowercase(), run)
        .with_ignored_flag(requirement != Requirement::None)
}
