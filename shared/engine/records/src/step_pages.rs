//! Keeps a long run's record small, by moving the steps that are behind it to blobs.
//!
//! Invariant: a step in a page is finished, so it never changes. The last step is never in one.

use bytes::Bytes;
use futures::future::try_join_all;
use tripline_rules::{Entry, Json, Run, StepRecord, digest};

use crate::{Records, Result, entry_folder};

/// Steps stay in the record until they take this much. A blob costs about as much as writing it.
const PAGE_BYTES: usize = 4096;
/// A run with fewer steps behind it writes them too seldom for a blob to pay.
const FEWEST_STEPS: usize = 6;
/// Roughly what a step's record takes besides its name, output and error.
const STEP_BYTES: usize = 60;

fn bytes_of(step: &StepRecord) -> usize {
    let output = step.output.as_ref().map_or(0, |it| it.inline().map_or(STEP_BYTES, |it| it.len()));
    STEP_BYTES + step.name.len() + output + step.error.as_ref().map_or(0, String::len)
}

impl Records {
    /// Makes `run.steps` whole. Without it they are only the latest.
    pub async fn read_step_pages(&self, run: &mut Run) -> Result<()> {
        if run.step_pages.is_empty() || run.paged_steps > 0 {
            return Ok(());
        }
        let blob = |name| Json::Blob { blob: entry_folder(&run.id.0) + name, weight: 0 };
        let pages = Vec::from_iter(run.step_pages.iter().map(String::as_str).map(blob));
        let reading = Vec::from_iter(pages.iter().map(|page| self.load(page)));
        let mut steps = Vec::new();
        for page in try_join_all(reading).await? {
            steps.extend(serde_json::from_str::<Vec<StepRecord>>(&page)?);
        }
        run.paged_steps = steps.len();
        run.steps.splice(..0, steps);
        Ok(())
    }

    /// Adds a page, if enough steps have gathered. A finished run takes back those that it has read.
    pub(crate) async fn write_step_page(&self, entry: &mut Entry, owned_blobs: bool) -> Result<()> {
        let is_read = |run: &&mut Run| run.step_pages.is_empty() || run.paged_steps > 0;
        let Some(run) = entry.run.as_mut().filter(is_read) else { return Ok(()) };
        if run.status.is_final() {
            (run.step_pages, run.paged_steps) = (Vec::new(), 0);
            return Ok(());
        }
        let unpaged = run.steps[run.paged_steps..].split_last().map_or(&[][..], |(_, rest)| rest);
        let page = &unpaged[..unpaged.iter().take_while(|step| step.cursor.is_none()).count()];
        if run.paged_steps + page.len() < FEWEST_STEPS
            || page.iter().map(bytes_of).sum::<usize>() < PAGE_BYTES
        {
            return Ok(());
        }
        // The record says so a commit earlier, or one that failed could leave a page for ever.
        entry.owns_blobs = true;
        if !owned_blobs {
            return Ok(());
        }
        let text = serde_json::to_string(page)?;
        let name = format!("steps-{}", &digest(&[&text])[..16]);
        self.blobs.put(&(entry_folder(&run.id.0) + &name), Bytes::from(text)).await?;
        run.paged_steps += page.len();
        run.step_pages.push(name);
        Ok(())
    }
}
