//! Reads an action or a polled source against its description.

use serde_json::Value;

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::{Context, Stage};
use crate::binding::{Binding, filled};
use crate::catalogue::{Argument, ArgumentType, Operation};
use crate::problem::{Flaw, quoted};
use crate::template::{Text, into_text};
use crate::{Call, EvalError};

/// A connector's own checker. Like every reader here, it gives `None` only after reporting why.
pub type CheckHook = fn(&mut Checker<'_>, Field<'_>, Context) -> Option<Binding>;

/// What the arguments of one operation come to.
#[derive(Default)]
struct Given {
    bindings: Vec<(String, Binding)>,
    connection: Option<String>,
}

impl Checker<'_> {
    pub(super) fn call(&mut self, field: Field, of: &Operation, context: Context) -> Option<Call> {
        let call = if of.is_request {
            Call { kind: of.name.clone(), ..self.request(field, of.definition(), context)? }
        } else if let Some(check) = of.check {
            Call::new(&of.name, None, check(self, field, context)?)
        } else {
            let (mut fields, mut given) = (self.section(field, of.definition())?, Given::default());
            let chosen = self.choose(&mut fields, of);
            let is_usable =
                self.arguments(Some(&fields), &of.arguments, chosen, context, &mut given);
            if let (Some((names, _)), None) = (&of.one_of, chosen) {
                let choices = of.arguments.iter().filter(|it| names.contains(&it.name));
                let example = choices.map(Argument::as_written).collect::<Vec<_>>().join("` or `");
                self.required(&fields, names.first()?, &example);
            }
            is_usable?;
            Call::new(&of.name, given.connection, Binding::map(given.bindings))
        };
        Some(Call { capabilities: of.capabilities.clone(), ..call })
    }

    /// Adds to a call's input the arguments that are written beside its action, and refuses those of others.
    pub(super) fn beside(
        &mut self,
        step: &Section<'_>,
        action: &str,
        call: Option<&mut Call>,
        context: Context,
    ) {
        let mut given = Given::default();
        for other in self.catalogue.actions() {
            if other.name == action {
                self.arguments(Some(step), &other.beside, None, context, &mut given);
                continue;
            }
            for field in other.beside.iter().filter_map(|it| step.get(&it.name)) {
                let flaw = Flaw::new(format!("`{}` works only with `{}`", field.name, other.name));
                self.report_key::<()>(field, flaw.help("remove it"));
            }
        }
        if let Some(call) = call.filter(|_| !given.bindings.is_empty()) {
            call.input = call.input.clone().with(given.bindings);
        }
    }

    /// Gives the name of the argument that was chosen from `one_of`, and hides the others.
    fn choose<'n>(&mut self, fields: &mut Section<'n>, operation: &Operation) -> Option<&'n str> {
        let (names, help) = operation.one_of.as_ref()?;
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let chosen = self.at_most_one(fields, &names, help).map(|field| field.name);
        fields.known.retain(|field| Some(field.name) == chosen || !names.contains(&field.name));
        chosen
    }

    /// Adds to `given`, and gives `None` if a required connection is not usable. `fields` is absent for a
    /// section that is not written.
    fn arguments(
        &mut self,
        fields: Option<&Section<'_>>,
        arguments: &[Argument],
        chosen: Option<&str>,
        context: Context,
        given: &mut Given,
    ) -> Option<()> {
        let takes_json = arguments.iter().any(|argument| argument.kind.is_json());
        let mut has_connection = true;
        for argument in arguments {
            let field = fields.and_then(|fields| self.written(fields, argument));
            match argument.kind {
                ArgumentType::Connection => {
                    given.connection = field.and_then(|it| self.connection(it, &argument.apps));
                    has_connection = given.connection.is_some() || !argument.required;
                }
                ArgumentType::Section => {
                    let inner = field.and_then(|field| self.section(field, argument.definition()));
                    self.arguments(inner.as_ref(), &argument.arguments, None, context, given);
                }
                _ => {
                    if let Some(field) = field.filter(|_| takes_json) {
                        self.warn_of_json_text(field, "write it as a map");
                    }
                    let may_be_null = !argument.required && chosen != Some(&argument.name);
                    let written =
                        field.and_then(|it| self.argument(it, argument, may_be_null, context));
                    given.bindings.push((argument.name.clone(), or_default(written, argument)));
                }
            }
        }
        has_connection.then_some(())
    }

    /// The argument's field. Reports one that is missing, or written with one that it excludes.
    pub(super) fn written<'n>(&mut self, fields: &Section<'n>, of: &Argument) -> Option<Field<'n>> {
        let stands_alone =
            of.rules.required_without.as_ref().is_some_and(|it| fields.get(it).is_none());
        let field = match of.required || stands_alone {
            true => self.required(fields, &of.name, &of.as_written()),
            false => fields.get(&of.name),
        }?;
        if let Some((other, help)) =
            of.rules.excludes.as_ref().filter(|it| fields.get(&it.0).is_some())
        {
            let flaw = Flaw::new(format!("`{}` cannot be combined with `{other}`", of.name));
            self.report_key::<()>(field, flaw.help(help));
        }
        Some(field)
    }

    /// Reads a value. `context` is that of the step or the poll, which the argument may narrow.
    pub(super) fn argument(
        &mut self,
        field: Field<'_>,
        argument: &Argument,
        may_be_null: bool,
        context: Context,
    ) -> Option<Binding> {
        let (name, kind, rules) = (argument.name.clone(), argument.kind, &argument.rules);
        let context = match context.stage {
            Stage::Step { .. } if rules.is_target => Context::TARGET,
            Stage::Poll { .. } if !rules.reads_poll => Context::SETTING,
            _ => context,
        };
        if let Some(check) = argument.check {
            return check(self, field, context);
        }
        match kind {
            ArgumentType::Words => {
                let words = self.words(field).into_iter();
                let texts = all(words.map(|(word, _)| self.formatted(word, argument, context)))?;
                Some(Binding::new(move |renderer| {
                    let mut words = Vec::new();
                    for text in &texts {
                        match renderer.typed(text)? {
                            Value::Array(several) => words.extend(several),
                            word => words.push(word),
                        }
                    }
                    words.into_iter().map(|word| filled(&name, word)).collect()
                }))
            }
            ArgumentType::Map => {
                let entries = self.entries(Some(field)).into_iter().map(|entry| {
                    let text = self.text_template(entry, context)?;
                    let value = Binding::new(move |with| Ok(into_text(with.typed(&text)?).into()));
                    Some((entry.name.into(), value))
                });
                all(entries).map(Binding::map)
            }
            _ if kind.is_json() => self.json_text(field, kind, context),
            _ => {
                let text = self.formatted(field, argument, context)?;
                let (target, escape) =
                    (rules.is_target.then(|| text.clone()), rules.escape.clone());
                let binding = match escape.is_empty() {
                    true => Binding::text(&name, text, may_be_null),
                    false => Binding::new(move |renderer| {
                        let replace =
                            |text: String, (from, to): (&String, &String)| text.replace(from, to);
                        let escaped =
                            |_: &str, value| escape.iter().fold(into_text(value), replace);
                        filled(&name, renderer.escaped(&text, escaped)?.into())
                    }),
                };
                Some(target.into_iter().fold(binding, Binding::calling))
            }
        }
    }

    /// Text that is not empty, in the argument's format.
    fn formatted(&mut self, field: Field, argument: &Argument, context: Context) -> Option<Text> {
        let text = self.filled_text(field, context)?;
        match text.literal().zip(argument.rules.format.as_ref()) {
            Some((wrong, format)) if !format.allows(wrong) => {
                let flaw = Flaw::new(format.message.replace("{value}", &quoted(wrong)));
                self.report(field, flaw.help(&format.help))
            }
            _ => Some(text),
        }
    }

    fn json_text(&mut self, field: Field, kind: ArgumentType, context: Context) -> Option<Binding> {
        let template = match kind {
            ArgumentType::Message => self.message(field, context),
            _ => self.template(field, context),
        }?;
        if kind == ArgumentType::Object && !template.may_be_map() {
            let flaw = Flaw::new(format!("`{}` must be a map", field.name));
            return self.report(field, flaw.help("write it like `{order: \"{{ event.id }}\"}`"));
        }
        let name = field.name.to_owned();
        Some(Binding::new(move |renderer| match (kind, renderer.value(&template)?) {
            (ArgumentType::Object, value) if !value.is_object() => {
                Err(EvalError::new(format!("`{name}` must give a map")))
            }
            (ArgumentType::Message, value) => Ok(into_text(value).into()),
            (_, value) => Ok(value.to_string().into()),
        }))
    }
}

/// Gives the argument's default where nothing is written, or what is written gives null.
fn or_default(written: Option<Binding>, argument: &Argument) -> Binding {
    let (kind, default) = (argument.kind, Value::from(argument.default.clone()));
    match written {
        Some(binding) if default.is_null() => binding,
        Some(binding) => Binding::new(move |renderer| {
            binding.render(renderer).map(|it| if it.is_null() { default.clone() } else { it })
        }),
        None if kind == ArgumentType::Words => Binding::list(Vec::new()),
        None if kind.is_json() => Binding::new(|renderer| Ok(renderer.default_body.into())),
        None => Binding::new(move |_| Ok(default.clone())),
    }
}
