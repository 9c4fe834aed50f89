//! Reads the flow controls: `bucket` and `overlap`.

use super::Checker;
use super::fields::Field;
use super::references::Context;
use crate::problem::Flaw;
use crate::{BucketSettings, Overlap, Policy};

impl Checker<'_> {
    pub(super) fn bucket(&mut self, field: Field<'_>, context: Context) -> Option<BucketSettings> {
        let fields = self.section(field, "bucket")?;
        let size = fields.read("size", |field| self.count(field, 10_000));
        let quiet = fields.read("quiet", |field| self.duration(field));
        let key = fields.read("key", |field| self.key(field, context));
        let Some(wait) = fields.get("wait") else {
            let flaw = Flaw::new("the bucket has no `wait`, so it might never close");
            let help = "add the longest that an item may wait, such as `wait: 2h`";
            return self.report_key(field, flaw.help(help));
        };
        let wait = self.duration(wait)?;
        if let Some(field) = fields.get("quiet").filter(|_| quiet >= Some(wait)) {
            self.warn_at(field, "`quiet` has no effect unless it is shorter than `wait`");
        }
        Some(BucketSettings { size, wait, quiet, key })
    }

    pub(super) fn overlap(&mut self, field: Field<'_>, context: Context) -> Option<Overlap> {
        if field.value.text().is_some() || field.value.is_null() {
            let policy = self.choice(field, &Policy::WORDS)?;
            return Some(Overlap { policy, limit: Some(1), ..Overlap::default() });
        }
        let fields = self.section(field, "overlap")?;
        let policy =
            fields.read("policy", |field| self.choice(field, &Policy::WORDS)).unwrap_or_default();
        let rate = fields.read("rate", |field| self.parsed(field, str::parse));
        // `cancel` acts only at a limit, so it keeps one beside a rate.
        let default_limit = (rate.is_none() || policy == Policy::Cancel).then_some(1);
        for field in fields.each(&["max_wait", "max_queued"]).filter(|_| policy == Policy::Skip) {
            let flaw = Flaw::new(format!(
                "`{}` cannot work with `policy: skip`, under which no run waits",
                field.name
            ));
            self.report_key::<()>(field, flaw.help("remove it, or use `policy: queue`"));
        }
        Some(Overlap {
            policy,
            key: fields.read("key", |field| self.key(field, context)),
            limit: fields.read("limit", |field| self.count(field, 1_000)).or(default_limit),
            rate,
            max_wait: fields.read("max_wait", |field| self.duration(field)),
            max_queued: fields.read("max_queued", |field| self.count(field, 1_000_000)),
        })
    }
}
