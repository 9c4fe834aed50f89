//! Opens a loop's items, and gathers their outputs.
//!
//! Invariant: a loop's list is fixed when its step begins, so an index names one item for good.

use std::mem::take;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tripline_workflow::Step;

use crate::{Cursor, Json, StepRecord, StepStatus};

/// A loop goes on past this, but keeps no outputs.
const MAX_LOOP_BYTES: usize = 16 * 1024 * 1024;
/// This many parts are joined into one, so that a long loop's record stays small.
const PARTS_JOINED: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenItem {
    pub index: usize,
    /// First the record of the loop's own action for this item, then those of any steps inside it.
    pub steps: Vec<StepRecord>,
}

impl Cursor {
    pub fn fix_list(&mut self, step: &Step, list: Json) {
        self.is_indexed = step.concurrency > 1 && self.item == 0;
        self.list = Some(list);
    }

    pub fn count_items(&mut self, count: usize) {
        self.count = count;
    }

    /// Whether another item may begin now.
    pub(crate) fn has_room(&self, step: &Step) -> bool {
        let at_once = if self.is_indexed { step.concurrency } else { 1 };
        self.open.len() < at_once && self.item + self.open.len() < self.count
    }

    pub fn open_items(&mut self, step: &Step) {
        while self.has_room(step) {
            // Format 1 has the state of the current item in the loop's own cursor.
            let cursor = Self {
                failures: take(&mut self.failures),
                failed_executions: take(&mut self.failed_executions),
                until: self.until.take(),
                pending: self.pending.take(),
                checks: take(&mut self.checks),
                ..Self::default()
            };
            let record = StepRecord { cursor: Some(cursor), ..StepRecord::begin(&step.name) };
            self.open.push(OpenItem { index: self.item + self.open.len(), steps: vec![record] });
        }
    }

    pub fn close_item(&mut self, index: usize, output: &str) {
        let Some(position) = self.open.iter().position(|item| item.index == index) else { return };
        let error = self.open.remove(position).steps.swap_remove(0).error;
        self.passed_over = error.or(self.passed_over.take());
        self.item += 1;
        self.bytes += output.len() + 1;
        if !self.keeps_outputs() {
            (self.parts, self.joined) = (Vec::new(), 0);
            return;
        }
        let last = self.parts.pop_if(|part| part.inline().is_some());
        let (before, comma) = match last.as_ref().and_then(Json::inline) {
            Some(list) => (&list[..list.len() - 1], ","),
            None => ("[", ""),
        };
        let list = match self.is_indexed {
            true => format!("{before}{comma}[{index},{output}]]"),
            false => format!("{before}{comma}{output}]"),
        };
        self.parts.push(Json::Inline(list.into()));
    }

    pub fn keeps_outputs(&self) -> bool {
        self.bytes <= MAX_LOOP_BYTES
    }

    /// The last parts, once there are enough to join.
    pub fn parts_to_join(&self) -> Option<&[Json]> {
        self.parts.get(self.joined..).filter(|parts| parts.len() >= PARTS_JOINED)
    }

    /// Puts `list` in the place of [`Self::parts_to_join`].
    pub fn join_parts(&mut self, list: Json) {
        self.parts.truncate(self.joined);
        self.parts.push(list);
        self.joined += 1;
    }
}

impl StepRecord {
    /// Ends a loop whose items are all done. `output` is its parts, joined, and `is_read` says
    /// whether a step reads it.
    pub fn finish_loop(
        &mut self,
        step: &Step,
        mut output: String,
        is_read: bool,
    ) -> serde_json::Result<()> {
        if !self.cursor().keeps_outputs() {
            let why = "every item is done, but their outputs are over the limit of 16 MB together";
            if is_read {
                self.fail_step(step, &format!("{why}, and a step reads them"));
                return Ok(());
            }
            output = json!({"count": self.cursor().item, "not_kept": why}).to_string();
        } else if self.cursor().is_indexed {
            let mut outputs: Vec<(usize, &RawValue)> = serde_json::from_str(&output)?;
            outputs.sort_unstable_by_key(|(index, _)| *index);
            output = serde_json::to_string(&Vec::from_iter(outputs.iter().map(|(_, it)| it)))?;
        }
        self.error = self.cursor.take().and_then(|cursor| cursor.passed_over);
        self.status = if self.error.is_some() { StepStatus::Failed } else { StepStatus::Succeeded };
        self.set_output(output);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_OUTPUT_BYTES;
    use crate::progress::tests::step;

    fn begun(step: &Step, count: usize) -> StepRecord {
        let mut record = StepRecord::begin("s");
        record.cursor().fix_list(step, Json::default());
        record.cursor().count_items(count);
        record.cursor().open_items(step);
        record
    }

    fn finish(record: &mut StepRecord, step: &Step, is_read: bool) {
        let joined = record.cursor().parts.first().and_then(Json::inline).map(|it| it.to_string());
        record.finish_loop(step, joined.unwrap_or("[]".into()), is_read).unwrap();
    }

    #[test]
    fn outputs_keep_the_order_of_the_list_and_a_failed_item_is_told() {
        let step = step("for_each: '[1, 2, 3]', concurrency: 2, on_error: continue");
        let mut record = begun(&step, 3);
        let cursor = record.cursor();
        cursor.open[1].steps[0].fail_step(&step, "no");
        cursor.close_item(1, r#""b""#);
        cursor.open_items(&step);
        assert_eq!(Vec::from_iter(cursor.open.iter().map(|item| item.index)), [0, 2]);
        cursor.close_item(2, "[3]");
        cursor.close_item(0, "1.50");
        finish(&mut record, &step, true);
        assert_eq!(record.output, Some(Json::Inline(r#"[1.50,"b",[3]]"#.into())));
        assert_eq!((record.status, record.error.as_deref()), (StepStatus::Failed, Some("no")));
    }

    #[test]
    fn outputs_past_the_limit_fail_a_loop_only_at_its_end_and_if_they_are_read() {
        let step = step("for_each: event.list");
        let mut record = begun(&step, 20);
        for index in 0..20 {
            record.cursor().close_item(index, &"1".repeat(MAX_OUTPUT_BYTES));
            record.cursor().open_items(&step);
        }
        assert_eq!((record.status, record.cursor().parts.len()), (StepStatus::Running, 0));
        finish(&mut record, &step, true);
        assert_eq!((record.status, record.cursor().item), (StepStatus::Failed, 20));

        record.reopen();
        finish(&mut record, &step, false);
        assert_eq!((record.status, &record.error), (StepStatus::Succeeded, &None));
        assert!(record.output.unwrap().inline().unwrap().starts_with(r#"{"count":20,"#));
    }

    #[test]
    fn an_item_that_format_1_left_under_way_goes_on() {
        let stored =
            r#"{"list": "[1,2,3]", "item": 1, "failures": 2, "pending": "7", "parts": ["[1]"]}"#;
        let mut cursor: Cursor = serde_json::from_str(stored).unwrap();
        cursor.count_items(3);
        cursor.open_items(&step("for_each: event.list, concurrency: 3"));
        let [OpenItem { index: 1, steps }] = &mut cursor.open[..] else { panic!("{cursor:?}") };
        let own = steps[0].cursor();
        assert_eq!((own.failures, &own.pending), (2, &Some(Json::Inline("7".into()))));
        assert_eq!((cursor.failures, cursor.pending), (0, None));
    }
}
