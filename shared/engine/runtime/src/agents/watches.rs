//! Tells an agent which folders and hotkeys to listen to.
//!
//! Workflows that have any are listed in an index, under a key that changes whenever they do. So an
//! agent's call learns that nothing has changed from one query, and reads no workflow.

use tripline_ports::{Index, Range};
use tripline_protocol::{Subject, Watch, Watched};
use tripline_records::{Result, WATCHING};
use tripline_rules::{AgentRecord, Span, digest};
use tripline_workflow::{Scope, SourceKind};

use super::AgentGateway;

const MAX_WORKFLOWS: usize = 10_000;

impl AgentGateway {
    /// The revision of the agent's watches and, unless it is the `known` one, the watches.
    pub(super) async fn watches(
        &self,
        agent: &AgentRecord,
        known: Option<&str>,
    ) -> Result<(String, Option<Vec<Watch>>)> {
        let range = Range::first(WATCHING, MAX_WORKFLOWS);
        let hits = self.records.store.query_index(Index::State, &range).await?;
        let settings = self.records.stack_settings().await?;
        let vars = settings.vars_changed_at().to_string();
        let parts = hits.iter().map(|hit| &hit.sort).chain(agent.pools()).chain([&vars]);
        let revision = digest(&parts.map(String::as_str).collect::<Vec<_>>());
        if known == Some(&revision) {
            return Ok((revision, None));
        }
        let mut watches = Vec::new();
        for hit in hits {
            let Some(record) = self.records.find_workflow(&hit.key.sort).await? else { continue };
            for name in record.listeners.keys() {
                let Some((listener, live)) = record.listener(name).filter(|(listener, _)| {
                    record.is_watched(listener)
                        && listener.agent.as_ref().is_some_and(|pool| agent.serves(pool))
                }) else {
                    continue;
                };
                let file = self.records.file(&live.file).await?;
                let (mut scope, mut moved_at) = (Scope::new(), jiff::Timestamp::MIN);
                scope.set("vars", settings.vars_of(&file.workflow)?);
                let subject = match &file.trigger(name)?.source {
                    SourceKind::File { folder, pattern, recursive, settle, .. } => {
                        // A var that moves the folder must not make new files of what is there.
                        let moves = folder.vars().filter_map(|var| settings.var_changed_at(var));
                        moved_at = moves.fold(moved_at, jiff::Timestamp::max);
                        let Ok(folder) = folder.render_text(&scope) else { continue };
                        let (pattern, settle_ms) = (pattern.clone(), settle.as_millis() as u64);
                        Subject::File { folder, pattern, recursive: *recursive, settle_ms }
                    }
                    SourceKind::Hotkey { keys, .. } => {
                        Subject::Hotkey { keys: keys.code().to_string() }
                    }
                    _ => continue,
                };
                let (workflow, trigger) = (record.name.clone(), name.clone());
                let watched = |&Span(from, until): &Span| {
                    (moved_at < until).then(|| Watched { since: from.max(moved_at), until })
                };
                let earlier = listener.breaks.watched.iter().filter_map(watched).collect();
                let since = listener.resumed_at.max(moved_at);
                watches.push(Watch { workflow, trigger, since, subject, earlier });
            }
        }
        Ok((revision, Some(watches)))
    }
}
