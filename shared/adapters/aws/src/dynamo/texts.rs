//! A record's texts as one attribute. Long ones are gzipped, since DynamoDB bills by the kilobyte.

use std::io::{self, Read};

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use tripline_ports::{Error, Texts};

/// Packing less would save a write unit or two, and hide it from whoever reads the table.
const LONGEST_PLAIN: usize = 4096;

fn pack(text: &str) -> io::Result<AttributeValue> {
    if text.len() <= LONGEST_PLAIN {
        return Ok(AttributeValue::S(text.to_owned()));
    }
    let mut packed = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::default()).read_to_end(&mut packed)?;
    Ok(AttributeValue::B(Blob::new(packed)))
}

fn unpack(value: AttributeValue) -> Option<String> {
    match value {
        AttributeValue::S(text) => Some(text),
        AttributeValue::B(packed) => io::read_to_string(GzDecoder::new(packed.as_ref())).ok(),
        _ => None,
    }
}

pub(super) fn attribute(texts: &Texts) -> Result<AttributeValue, Error> {
    let fields = texts.iter().map(|(name, text)| Ok((name.to_string(), pack(text)?)));
    let fields = fields.collect::<io::Result<_>>();
    fields
        .map(AttributeValue::M)
        .map_err(|error| Error::unavailable("could not pack a text", error))
}

pub(super) fn read(attribute: AttributeValue) -> Option<Texts> {
    let AttributeValue::M(fields) = attribute else { return None };
    let texts = fields.into_iter().map(|(name, value)| Some((name.into(), unpack(value)?.into())));
    let mut texts: Texts = texts.collect::<Option<_>>()?;
    texts.sort();
    Some(texts)
}
