//! Who sees the arguments of stored calls, and in which form.

use std::fmt;

use serde_json::Value;

use super::operator::{Operator, Role};

type Redact = dyn Fn(&str, &mut Value) + Send + Sync;

pub(crate) struct ArgumentPolicy {
    pub(crate) min_role: Role,
    pub(crate) redactors: Vec<Box<Redact>>,
}

impl Default for ArgumentPolicy {
    fn default() -> Self {
        Self { min_role: Role::ReadWrite, redactors: Vec::new() }
    }
}

impl ArgumentPolicy {
    pub(crate) fn is_visible_to(&self, operator: &Operator) -> bool {
        operator.role >= self.min_role
    }

    /// Returns indented JSON, or `None` if `operator` may not see it. It is text because a browser
    /// would round an integer above 2⁵³.
    pub(crate) fn format_arguments(
        &self,
        operator: &Operator,
        function: &str,
        mut arguments: Value,
    ) -> Option<String> {
        self.is_visible_to(operator).then(|| {
            self.redactors.iter().for_each(|redact| redact(function, &mut arguments));
            format!("{arguments:#}")
        })
    }
}

impl fmt::Debug for ArgumentPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArgumentPolicy").field("min_role", &self.min_role).finish_non_exhaustive()
    }
}
