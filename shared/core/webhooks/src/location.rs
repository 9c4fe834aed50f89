//! Where in a delivery a provider puts a value.

use std::fmt;

use crate::Delivery;
use crate::fields::Fields;

#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    Header(&'a str),
    /// In a header that is a list with this separator, the items that start with this label.
    Labelled(&'a str, char, &'a str),
    /// In the decoded body, by names joined with dots.
    Field(&'a str),
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Header(name) => write!(formatter, "the {name} header"),
            Self::Labelled(name, _, label) => write!(formatter, "`{label}` in the {name} header"),
            Self::Field(path) => write!(formatter, "the body's `{path}`"),
        }
    }
}

/// A delivery, and the fields of its body.
pub(crate) struct HttpMessage<'a> {
    pub delivery: Delivery<'a>,
    pub fields: Fields<'a>,
}

impl<'a> HttpMessage<'a> {
    pub(crate) fn new(delivery: &Delivery<'a>, json: &'a str) -> Self {
        Self { delivery: *delivery, fields: Fields::of(json) }
    }

    pub(crate) fn get(&self, place: Location) -> Option<String> {
        self.all(place).into_iter().next()
    }

    pub(crate) fn all(&self, place: Location) -> Vec<String> {
        match place {
            Location::Header(name) => {
                self.delivery.header(name).map(String::from).into_iter().collect()
            }
            Location::Labelled(name, separator, label) => {
                let items = self.delivery.header(name).unwrap_or_default().split(separator);
                items.filter_map(|item| item.trim().strip_prefix(label)).map(String::from).collect()
            }
            Location::Field(path) => self.fields.text(path).into_iter().collect(),
        }
    }
}
