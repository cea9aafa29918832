//! Finds the route of every `#[async_task]` function.

use std::collections::HashMap;
use std::sync::Arc;

use super::cluster;
use super::policies::{LimitGroups, read_limit_policy, read_policy};
use crate::config::{Section, Settings, values};
use crate::context::{Function, FunctionSpec, ParameterBinder, States};
use crate::executor::{DEFAULT_EXECUTOR, Dispatcher, ExecutorKind, ExecutorTable};
use crate::task::{Limits, Route, Services};

/// The inputs of every function's route.
pub(super) struct RouteBuilder<'a> {
    pub(super) settings: &'a Settings,
    pub(super) executors: &'a ExecutorTable,
    pub(super) web_executor: &'a str,
    pub(super) services: &'a Arc<Services>,
    pub(super) states: &'a States,
    pub(super) is_test: bool,
    pub(super) has_cluster: bool,
}

impl RouteBuilder<'_> {
    /// The routes by the index of their function.
    pub(super) fn create_routes(&self) -> Vec<Arc<Route>> {
        let (settings, mut groups) = (self.settings, LimitGroups::default());
        let functions = Function::list_all().into_iter().map(|Function { spec, .. }| {
            let section = settings.get_section("functions", spec.name, &spec.site);
            let (policy, errors) = settings.capture_errors(|| read_limit_policy(spec, &section));
            groups.add_function(spec, &policy);
            (spec, section, policy, errors)
        });
        let functions: Vec<_> = functions.collect();
        let mut indices = HashMap::new();
        let routes = (0..).zip(functions).map(|(index, (spec, section, policy, mut errors))| {
            let default_executor = if spec.web { self.web_executor } else { DEFAULT_EXECUTOR };
            let executor = spec.executor.unwrap_or(default_executor);
            let limits = groups.create_limits(spec, policy, &self.services.timer);
            let limits = limits.map_err(|error| errors.push(error)).ok().flatten();
            let (route, more_errors) =
                settings.capture_errors(|| self.create_route(spec, executor, limits, &section));
            errors.extend(more_errors);
            let route = route.map(|route| {
                // Metrics could not tell functions with the same labels apart.
                let labels = (spec.name, spec.site.module, Arc::clone(&route.executor));
                Route { function_index: Some(*indices.entry(labels).or_insert(index)), ..route }
            });
            if !self.is_test {
                settings.add_errors(errors.iter().cloned());
            }
            Arc::new(route.filter(|_| errors.is_empty()).unwrap_or_else(|| {
                Route::unavailable(
                    spec.name,
                    executor,
                    &errors.join("; "),
                    Arc::clone(self.services),
                )
            }))
        });
        routes.collect()
    }

    fn create_route(
        &self,
        spec: &FunctionSpec,
        executor: &str,
        limits: Option<Arc<Limits>>,
        section: &Section<'_>,
    ) -> Option<Route> {
        let policy = read_policy(&spec.policy, section);
        let can_retry = spec.durable || spec.policy.retry.or(spec.policy.retry_for).is_some();
        if !can_retry && policy.retry.get_max_retries() > 0 {
            section.add_error("it is compiled without retries, which clone its arguments; add `retry = 0` to its attribute, and the configuration can then change that");
        }
        if spec.durable {
            cluster::check_function(spec, section, self.has_cluster);
        }
        let mut binder = ParameterBinder { states: self.states, missing: Vec::new() };
        spec.check_injected.inspect(|check| check(&mut binder));
        binder.missing.into_iter().for_each(|error| section.add_error(error));

        let name = section.get(&["executor"], Some(executor), values::parse_text)?;
        let can_wait =
            limits.as_ref().is_some_and(|it| it.limiter.is_some() || it.debouncer.is_some());
        let check = |dispatcher: &Arc<Dispatcher>| {
            if spec.durable {
                cluster::check_executor(dispatcher)
            } else if can_wait && dispatcher.kind == ExecutorKind::Inline {
                Err(format!(
                    "executor `{name}` is inline, so it has no queue in which a call could wait for a limit; give the function a pool"
                ))
            } else {
                dispatcher.check_compatible(spec.kind, false)
            }
        };
        let dispatcher = self
            .executors
            .find(&name)
            .and_then(|dispatcher| check(dispatcher).map(|()| dispatcher));
        let dispatcher = dispatcher.map_err(|error| section.add_error(error)).ok()?;
        if spec.limits.has_priority || section.get_layer(&["priority"]).is_some() {
            dispatcher.enable_priorities();
        }
        Some(Route { limits, ..dispatcher.create_route(spec.name, policy) })
    }
}
