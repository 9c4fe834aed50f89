//! Reads the names of connections, and notes what each must be.

use super::Checker;
use super::fields::Field;
use crate::problem::{Flaw, quoted};

impl Checker<'_> {
    /// The name of a connection to one of `apps`, which joins the workflow's connections.
    pub(super) fn connection(
        &mut self,
        field: Field<'_>,
        apps: &[impl AsRef<str>],
    ) -> Option<String> {
        if self.text(field)?.contains([':', '@', '=', '{']) {
            // An address may hold a password, so it stays out of the message.
            let flaw = Flaw::new(
                "`connection` takes the name of a connection, not a template or an address",
            );
            return self.report(
                field,
                flaw.help("store it with `tripline connection`, and write just its name here"),
            );
        }
        let name = self.name(field)?;
        let apps: Vec<String> = apps.iter().map(|app| app.as_ref().into()).collect();
        let earlier = self.connections.entry(name.clone()).or_insert(apps.clone());
        if *earlier != apps {
            let flaw = Flaw::new(format!(
                "the connection {} must be `{}` here, but `{}` elsewhere in the file",
                quoted(&name),
                apps.join("` or `"),
                earlier.join("` or `"),
            ));
            return self
                .report(field, flaw.help("a connection is to one system; make one for each"));
        }
        Some(name)
    }
}
