//! Reads a webhook: how a delivery is verified, and how it is answered.

use tripline_webhooks::{Encoding, Hash, Hmac};

use super::Checker;
use super::fields::{Field, Section, is_identifier};
use super::trigger::Role;
use crate::problem::{Flaw, quoted, suggestion};
use crate::{Provider, Respond, Webhook};

pub(crate) const HASHES: [(&str, Hash); 3] =
    [("sha1", Hash::Sha1), ("sha256", Hash::Sha256), ("sha512", Hash::Sha512)];
pub(crate) const ENCODINGS: [(&str, Encoding); 2] =
    [("hex", Encoding::Hex), ("base64", Encoding::Base64)];

pub(crate) fn providers() -> Vec<&'static str> {
    ["token", "none", "hmac"].into_iter().chain(tripline_webhooks::preset_names()).collect()
}

impl Checker<'_> {
    pub(super) fn webhook(&mut self, field: Field<'_>, role: Role) -> Option<Webhook> {
        let fields = self.section(field, "webhook")?;
        let provider = match fields.get("provider") {
            Some(field) => self.provider(field, &fields),
            None => Some(Provider::Token),
        };
        let secrets = fields.get("secret").map(|field| self.secrets(field)).unwrap_or_default();
        let types = fields.get("types").map(|field| self.words(field)).unwrap_or_default();
        let answers = [
            ("decision", Respond::Decision),
            ("accepted", Respond::Accepted),
            ("result", Respond::Result),
        ];
        let respond = fields.read("respond", |field| self.choice(field, &answers));
        let tolerance = fields.read("tolerance", |field| self.duration(field));
        let provider = provider?;

        let is_signed = matches!(provider, Provider::Preset(_) | Provider::Hmac(_));
        if is_signed {
            self.required(&fields, "secret", "secret: WEBHOOK_SECRET");
        }
        let has_types = matches!(&provider, Provider::Preset(name)
            if tripline_webhooks::preset(name).is_some_and(|preset| preset.has_types()));
        let unused = [
            (
                "secret",
                provider == Provider::None,
                "`provider: none` checks nothing, so `secret` would not be used",
                "remove `provider: none` to require the secret as a token",
            ),
            (
                "types",
                !has_types,
                "`types` needs a provider that names its event types",
                "set one, such as `provider: github`, or filter with `when`",
            ),
            (
                "tolerance",
                !matches!(provider, Provider::Preset(_)),
                "`tolerance` needs a provider that signs a time",
                "set one, such as `provider: stripe`, or remove it",
            ),
            (
                "hmac",
                !matches!(provider, Provider::Hmac(_)),
                "`hmac` would not be used with this provider",
                "write `provider: hmac`, or remove it",
            ),
        ];
        for (key, is_unused, message, help) in unused {
            if let Some(field) = fields.get(key).filter(|_| is_unused) {
                self.report_key::<()>(field, Flaw::new(message).help(help));
            }
        }
        if let Some(field) = fields
            .get("respond")
            .filter(|_| role == Role::Checkpoint && respond == Some(Respond::Result))
        {
            let flaw = Flaw::new("a checkpoint starts no run, so it has no result to answer with");
            self.report::<()>(field, flaw.help("use `decision` or `accepted`"));
        }
        Some(Webhook {
            provider,
            secrets,
            tolerance,
            types: types.into_iter().map(|(_, word)| word.into()).collect(),
            respond: respond.unwrap_or(if is_signed {
                Respond::Accepted
            } else {
                Respond::Decision
            }),
        })
    }

    fn secrets(&mut self, field: Field<'_>) -> Vec<String> {
        let names = field.elements().unwrap_or_else(|| vec![field]);
        if !(1..=2).contains(&names.len()) {
            let flaw = Flaw::new("`secret` takes one name, or two during a rotation");
            self.report::<()>(field, flaw.help("write it like `[NEW_SECRET, OLD_SECRET]`"));
        }
        names.into_iter().filter_map(|name| self.secret_name(name)).collect()
    }

    fn provider(&mut self, field: Field<'_>, webhook: &Section<'_>) -> Option<Provider> {
        match self.text(field)? {
            "token" => Some(Provider::Token),
            "none" => Some(Provider::None),
            "hmac" => {
                let field = self.required(webhook, "hmac", "hmac: {header: X-Signature}")?;
                self.hmac(field).map(Provider::Hmac)
            }
            word if providers().contains(&word) => Some(Provider::Preset(word.into())),
            word => {
                let flaw = Flaw::new(format!("unknown provider {}", quoted(word)));
                self.report(field, flaw.help(suggestion(word, providers())))
            }
        }
    }

    fn hmac(&mut self, field: Field<'_>) -> Option<Hmac> {
        let fields = self.section(field, "hmac")?;
        let algorithm = fields.read("algorithm", |field| self.choice(field, &HASHES));
        let encoding = fields.read("encoding", |field| self.choice(field, &ENCODINGS));
        let prefix = fields.read("prefix", |field| self.string(field));
        let field = self.required(&fields, "header", "header: X-Signature")?;
        let header = self.text(field)?;
        if !is_identifier(header, 128, "-_.") {
            let flaw = Flaw::new(format!("{} is not the name of a header", quoted(header)));
            return self.report(field, flaw.help("write just the name, like `X-Signature`"));
        }
        Some(Hmac {
            header: header.to_ascii_lowercase(),
            algorithm: algorithm.unwrap_or(Hash::Sha256),
            encoding: encoding.unwrap_or(Encoding::Hex),
            prefix: prefix.unwrap_or_default(),
        })
    }
}
