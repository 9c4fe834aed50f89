//! Masks so that the text can be restored: a next page's address or cursor may repeat a secret,
//! has to be stored, and must be sent back exactly.

use std::cmp::Reverse;

use serde_json::Value;

use crate::Mask;
use crate::finder::{in_url, runs};

impl Mask {
    /// Takes the secrets out of JSON text, for [`Self::reveal`] to put back.
    pub fn hide(&self, json: String) -> String {
        let json = swap_out(json, &self.markers(spellings, ""));
        // What is left is spelled in some rarer way, so only its letters and digits are taken out.
        let pieces = self.markers(pieces, " piece");
        let hidden = self.known.rewrite(json.into(), |found| swap_out(found.into(), &pieces));
        String::from_utf8(hidden).expect("a match is whole characters")
    }

    /// A secret that has been replaced meanwhile comes back with its new value.
    pub fn reveal(&self, json: &str) -> String {
        let all = [self.markers(spellings, ""), self.markers(pieces, " piece")].concat();
        all.iter().fold(json.to_owned(), |json, (text, marker)| json.replace(marker, text))
    }

    /// The texts that `forms` makes of each secret, longest first, with what stands in for them.
    fn markers(&self, forms: fn(&str) -> Vec<String>, kind: &str) -> Vec<(String, String)> {
        let mut all = Vec::new();
        for (label, secret) in &self.secrets {
            let forms = forms(secret).into_iter().enumerate().filter(|(_, text)| !text.is_empty());
            all.extend(forms.map(|(n, text)| (text, marker(&format!("{label}{kind} {n}")))));
        }
        all.sort_by_key(|(text, _)| Reverse(text.len()));
        all
    }
}

fn swap_out(json: String, markers: &[(String, String)]) -> String {
    markers.iter().fold(json, |json, (text, marker)| json.replace(text, marker))
}

/// Stored text names a spelling by its position here, so the order is fixed.
fn spellings(secret: &str) -> Vec<String> {
    let usual = |secret: &str| {
        let (in_json, encoded) = (escaped(secret), in_url(secret));
        // JSON that quotes JSON escapes twice, and some writers escape slashes too.
        let (twice, slashed) = (escaped(&in_json), in_json.replace('/', "\\/"));
        let in_form = encoded.replace("%20", "+");
        [secret.to_owned(), in_json, twice, slashed, encoded, in_form]
    };
    [usual(secret), usual(secret.trim())].concat()
}

fn pieces(secret: &str) -> Vec<String> {
    runs(secret).map(str::to_owned).collect()
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// No JSON text holds a raw control character, so one that is not restored is noticed. The name is
/// moved to a private plane, where no other secret is found in it.
fn marker(name: &str) -> String {
    let private = |byte: u8| char::from_u32(0xF_0000 + u32::from(byte)).unwrap_or_default();
    format!("\u{1}{}\u{1}", name.bytes().map(private).collect::<String>())
}
