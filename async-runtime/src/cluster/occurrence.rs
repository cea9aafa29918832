//! The occurrence for which a schedule stored a call. It is stored in the call's context, beside the
//! propagators' values, so it is kept wherever they are.

use std::collections::BTreeMap;

use jiff::Timestamp;

const SCHEDULE_ID_KEY: &str = "springtide.schedule_id";
const PLANNED_KEY: &str = "springtide.planned";

/// One occurrence of a stored schedule.
#[derive(Clone, Debug)]
pub struct Occurrence {
    /// The schedule's id.
    pub schedule_id: String,
    /// When it was due, without jitter.
    pub planned: Timestamp,
}

impl Occurrence {
    /// Adds it to a call's context.
    pub fn insert_into(self, context: &mut BTreeMap<String, String>) {
        context.insert(SCHEDULE_ID_KEY.to_owned(), self.schedule_id);
        context.insert(PLANNED_KEY.to_owned(), self.planned.to_string());
    }

    pub(super) fn remove_from(context: &mut BTreeMap<String, String>) -> Option<Self> {
        let schedule_id = context.remove(SCHEDULE_ID_KEY)?;
        Some(Self { schedule_id, planned: context.remove(PLANNED_KEY)?.parse().ok()? })
    }
}
