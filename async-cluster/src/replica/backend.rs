//! Serves the runtime's requests to store calls, change schedules, read the status and shut down.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use springtide::cluster::backend::{
    Backend, BackendFuture, BoxFuture, NewCall, ScheduleCommand, StoreReply,
};
use springtide::cluster::{ClusterError, ClusterStatus, FunctionCounts, ScheduleInfo};

use super::{LocalReplica, status};
use crate::calls::buffer::check_call;
use crate::schedules::command::commit_command;
use crate::schedules::info::list_schedules;
use crate::store::search::check_page_size;
use crate::threads::MAIN;

impl Backend for LocalReplica {
    fn get_replica_id(&self) -> &str {
        &self.context.replica_id
    }

    fn check_call(&self, call: &NewCall) -> Result<(), ClusterError> {
        check_call(call, self.context.settings.max_call_size)
    }

    fn store_call(&self, call: NewCall, reply: Box<dyn StoreReply>) {
        self.buffer.add_call(call, reply);
    }

    fn wait_for_result<'a>(&'a self, id: &'a str) -> BackendFuture<'a, String> {
        Box::pin(self.results.wait_for_result(id))
    }

    fn wait_for_deadlock<'a>(
        &'a self,
        waiter_id: &'a str,
        id: &'a str,
    ) -> BoxFuture<'a, ClusterError> {
        Box::pin(self.deadlocks.wait_for_deadlock(waiter_id, id))
    }

    fn read_status(&self) -> BackendFuture<'_, (ClusterStatus, Vec<FunctionCounts>)> {
        let job_store = self.create_job_store();
        self.queries.run_read("read the cluster's status", |context| async move {
            status::read_status(&context, &job_store).await
        })
    }

    fn get_problem(&self) -> Option<String> {
        self.context.health.get_first_error()
    }

    fn get_time_zone(&self) -> Option<TimeZone> {
        self.connected.time_zone.clone()
    }

    fn change_schedule(&self, id: String, command: ScheduleCommand) -> BackendFuture<'_, bool> {
        Box::pin(async move {
            let permit = Arc::clone(&self.schedule_permits).acquire_owned().await;
            let change = self.queries.run_write("change the schedule", |context| async move {
                let _permit = permit;
                commit_command(&context, &id, command).await
            });
            change.await
        })
    }

    fn list_schedules(
        &self,
        first_id: String,
        limit: usize,
    ) -> BackendFuture<'_, Vec<ScheduleInfo>> {
        Box::pin(async move {
            check_page_size(limit)?;
            let page = self.queries.run_read("read the schedules", |context| async move {
                list_schedules(&context.database, &first_id, limit).await
            });
            page.await
        })
    }

    fn notify_job_command(&self) {
        self.context.signals.job_command_received.notify_one();
    }

    fn stop_claiming(&self) {
        self.context.signals.stopping.cancel();
        self.context.signals.results_changed.notify_one();
    }

    fn close(&self, remaining_grace: Duration) -> BoxFuture<'static, ()> {
        let runtime = self.context.database.select_runtime(&MAIN);
        let task = runtime.spawn(self.clone().leave_cluster(remaining_grace));
        Box::pin(async { drop(task.await) })
    }
}
