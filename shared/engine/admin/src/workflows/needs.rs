//! Refuses a file that needs something that this stack lacks.

use std::collections::BTreeSet;

use tripline_records::{Error, File, LINK_SECRET, Result};
use tripline_rules::WorkflowRecord;
use tripline_workflow::{Call, Interest, Scope, SourceKind, StepKind, Trigger, Workflow};

use super::Needs;

const NEEDS_AWS: &str = "needs the deployed stack, or a tripline built with its `aws` feature";

impl Needs {
    /// Names every var, secret, connection, step and target that is missing or not allowed.
    pub(crate) async fn check(&self, file: &File) -> Result<()> {
        let settings = self.records.fresh_settings().await?;
        let workflow = &file.workflow;
        let unset = |kind: &str, name: &String| {
            format!("the {kind} `{name}` is not set; set it with `tripline {kind} set {name}`")
        };
        let vars = workflow.vars.iter().filter(|name| !settings.has_var(name));
        let secrets = workflow.secrets.iter().filter(|name| !settings.has_secret(name));
        let mut problems: Vec<_> = vars.map(|name| unset("var", name)).collect();
        problems.extend(secrets.map(|name| unset("secret", name)));
        for (name, fitting) in &workflow.connections {
            match self.connections.find(name).await?.map(|connection| connection.app) {
                None => problems.push(unset("connection", name)),
                Some(app) if !fitting.contains(&app) => problems.push(format!(
                    "the connection `{name}` is to `{app}`, and this workflow needs one to `{}`",
                    fitting.join("` or `")
                )),
                Some(_) => {}
            }
        }
        if problems.is_empty() {
            let mut scope = Scope::new();
            scope.set("vars", settings.vars_of(workflow)?);
            problems = self.unreachable_parts(workflow, &scope);
        }
        for step in workflow.all_steps() {
            // One that starts its own workflow starts this version of it.
            if let StepKind::Workflow(child) = &step.action
                && let Some(started) = self.records.live_file_named(&child.workflow).await?
                && let started =
                    if child.workflow == workflow.name { workflow } else { &started.workflow }
                && let Err(why) = started.pick_trigger(child.trigger.as_deref())
            {
                problems.push(format!("step `{}`: {why}", step.name));
            }
        }
        if !problems.is_empty() {
            return Err(Error::Invalid(problems.join("; ")));
        }
        if workflow.has_links() && !settings.has_secret(LINK_SECRET) {
            self.configuration.make_link_key().await?;
        }
        Ok(())
    }

    /// A warning for each workflow that it could not start as things are. Two may start each other,
    /// so one has to be published first.
    pub(super) async fn unstartable_children(
        &self,
        workflow: &Workflow,
        record: &WorkflowRecord,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for name in workflow.children.iter().filter(|name| **name != workflow.name) {
            let Some(child) = self.records.live_file_named(name).await? else {
                warnings.push(format!(
                    "no workflow `{name}` is published yet, so the step that starts it would fail"
                ));
                continue;
            };
            let team = self.records.fresh_team().await?;
            warnings.extend(workflow.triggers.keys().filter_map(|trigger| {
                let user = &record.listeners.get(trigger)?.run_as;
                let why = team.check_start(user, &child.workflow).err()?;
                Some(format!("the runs of trigger `{trigger}` cannot start `{name}`: {why}"))
            }));
        }
        Ok(warnings)
    }

    fn unreachable_parts(&self, workflow: &Workflow, vars: &Scope) -> Vec<String> {
        let triggers = workflow.listeners().filter_map(|(name, trigger)| {
            self.check_trigger(trigger, vars).err().map(|why| format!("trigger `{name}`: {why}"))
        });
        let steps = workflow.all_steps().filter_map(|step| {
            let why = self.check_call(workflow, step.call()?, vars).err()?;
            Some(format!("step `{}`: {why}", step.name))
        });
        triggers.chain(steps).collect()
    }

    fn check_trigger(&self, trigger: &Trigger, vars: &Scope) -> Result<(), String> {
        if let SourceKind::Schedule(spec) = &trigger.source
            && let Some(name) = spec.var()
        {
            let vars = vars.shared("vars").map_err(|error| error.to_string())?;
            spec.with_var(&vars[name]).map_err(|error| error.to_string())?;
        }
        if let SourceKind::Poll(poll) = &trigger.source {
            let kind = poll.source.call.kind();
            let source = self.connectors.source(kind);
            source.ok_or_else(|| format!("this build of tripline cannot poll `{kind}`"))?;
        }
        match trigger.interest().map(Interest::app) {
            Some(app) if self.connectors.subscriber(app).is_none() => {
                Err(format!("`{app}` needs the deployed stack"))
            }
            _ => Ok(()),
        }
    }

    /// A warning for each agent or group that the workflow names and that does not exist.
    pub(super) async fn unknown_agents(&self, workflow: &Workflow) -> Result<Vec<String>> {
        let listening = workflow.listeners().filter_map(|(_, trigger)| trigger.source.agent());
        let mut pools: BTreeSet<_> = listening.chain(workflow.agent.as_deref()).collect();
        if !pools.is_empty() {
            let agents = self.records.all_agents().await?;
            pools.retain(|pool| !agents.iter().any(|agent| agent.serves(pool)));
        }
        let warning = |pool| {
            format!(
                "there is no agent or group `{pool}` yet; add one with `tripline agents add {pool}`"
            )
        };
        Ok(pools.into_iter().map(warning).collect())
    }

    fn check_call(&self, workflow: &Workflow, call: &Call, vars: &Scope) -> Result<(), String> {
        let kind = call.kind();
        let target = call.target().map(|target| target.render_text(vars)).transpose();
        let target = target.map_err(|error| error.to_string())?;
        if call.capabilities.runs_on_agent(target.as_deref()) {
            let lacking = "a folder is on an agent's machine, so the workflow needs `agent:`";
            return workflow.agent.as_ref().map(drop).ok_or_else(|| lacking.to_owned());
        }
        let action = self.connectors.action(kind).ok_or_else(|| format!("`{kind}` {NEEDS_AWS}"))?;
        action.check_target(target.as_deref())
    }
}
