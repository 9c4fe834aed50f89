//! Says whether a polled API's answer leads to another page, and how sure that is.

use serde_json::Value;

use crate::answer::{Answer, is_filled, walk};
use crate::problem::{closest, quoted};
use crate::{Expr, NextPage, PollSource, Scope};

// All of these are as `plain` spells them.
const MORE_FLAGS: [&str; 5] = ["hasmore", "hasnext", "hasnextpage", "moreresults", "more"];
const END_FLAGS: [&str; 3] = ["endofstream", "islast", "islastpage"];
#[rustfmt::skip]
const NEXT_FIELDS: [&str; 10] = [
    "next", "nextpage", "nextcursor", "nexturl", "nextlink", "nexttoken", "nextpagetoken",
    "nextpageurl", "nextrecordsurl", "odatanextlink",
];
const PAGING_SECTIONS: [&str; 6] =
    ["meta", "links", "paging", "pagination", "pageinfo", "responsemetadata"];
/// In a body, or in a header after its prefix.
const PAGE_COUNTS: [&str; 7] =
    ["totalpages", "pagecount", "pages", "numpages", "nbpages", "lastpage", "totalpagecount"];
const HEADER_PREFIXES: [&str; 4] = ["x", "xwp", "xpagination", "pagination"];
const PAGE_NUMBERS: [&str; 3] = ["page", "currentpage", "pagenumber"];
/// What else a page may hold when its list is left out.
#[rustfmt::skip]
const PAGE_TRAPPINGS: [&str; 9] = [
    "kind", "etag", "nextsynctoken", "resultsizeestimate", "total", "totalcount", "totalitems",
    "totalsize", "count",
];

#[derive(Debug, Default)]
pub struct Lead {
    /// Absent on the last page.
    pub next: Option<Next>,
    /// The answer has a flag, such as `has_more`, or a page count that says that more follows.
    pub has_more: bool,
    /// How many pages this answer, or else an earlier one, says that there are.
    pub page_count: Option<u64>,
    /// Why pages that the answer tells of cannot be asked for.
    pub unread: Option<String>,
    /// What looks like a mistake in the file, but may be meant.
    pub warning: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The `Link` header's.
    Link,
    Url(Value),
    Cursor(Value),
    /// A cursor that is counted up, with no word from the API that such a page exists.
    Guess(Value),
}

impl Lead {
    fn linked(answer: &Answer<'_>) -> Self {
        Self { next: answer.has_link.then_some(Next::Link), ..Self::default() }
    }
}

/// `has_more`, `hasMore` and `has-more` are one name.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub(crate) fn is_about_paging(name: &str) -> bool {
    let names: [&[&str]; 7] = [
        &MORE_FLAGS,
        &END_FLAGS,
        &NEXT_FIELDS,
        &PAGING_SECTIONS,
        &PAGE_COUNTS,
        &PAGE_NUMBERS,
        &PAGE_TRAPPINGS,
    ];
    names.concat().contains(&&*plain(name))
}

fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// The first of these fields that is a whole number.
fn number_in<'v>(fields: &[(&'v str, &Value)], names: &[&str]) -> Option<(&'v str, u64)> {
    let mut named = fields.iter().filter(|(name, _)| names.contains(&&*plain(name)));
    named.find_map(|(name, value)| Some((*name, whole(value)?)))
}

/// The field or header that says how many pages there are, and that number.
fn page_count<'v>(answer: &Answer<'v>, around: &[(&'v str, &Value)]) -> Option<(&'v str, u64)> {
    let is_count = |name: String| {
        let mut rests = HEADER_PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix));
        rests.any(|rest| PAGE_COUNTS.contains(&rest))
    };
    let mut headers = fields(answer.headers).filter(|(name, _)| is_count(plain(name)));
    number_in(around, &PAGE_COUNTS)
        .or_else(|| headers.find_map(|(name, value)| Some((name, whole(value)?))))
}

/// A listing may begin past its first page, so the number that a page gives itself counts too.
fn is_before_last(answer: &Answer<'_>, around: &[(&str, &Value)], count: u64) -> bool {
    number_in(around, &PAGE_NUMBERS).map_or(0, |(_, own)| own).max(answer.number) < count
}

/// Holds a cursor that is only counted up against the count of pages, if there is one.
fn counted(cursor: Value, answer: &Answer<'_>, around: &[(&str, &Value)]) -> Lead {
    let page_count = page_count(answer, around).map(|(_, count)| count).or(answer.earlier_count);
    let has_more = page_count.is_some_and(|count| is_before_last(answer, around, count));
    // Pages are numbered from 0 or 1. With another cursor, the count may be of those that remain.
    let is_page = whole(&cursor).is_some_and(|it| it == answer.number || it == answer.number + 1);
    let next = match has_more {
        true => Some(Next::Cursor(cursor)),
        false if is_page && page_count == Some(answer.number) => None,
        false => Some(Next::Guess(cursor)),
    };
    Lead { next, has_more, page_count, ..Lead::default() }
}

/// The paths under `response.body` that an expression reads.
fn body_reads(expr: &Expr) -> Vec<Vec<&str>> {
    let paths = expr.reads().iter().map(|path| path.iter().map(String::as_str).collect::<Vec<_>>());
    paths.filter_map(|path| Some(path.strip_prefix(&["response", "body"])?.to_vec())).collect()
}

/// The fields in which an answer may speak of its pages: those at its top, beside its list and
/// beside what `next` reads, and those in the usual sections there.
fn paging_fields<'v>(body: &'v Value, paths: &[&[&str]]) -> Vec<(&'v str, &'v Value)> {
    let parents = paths.iter().filter_map(|path| Some(walk(body, path.split_last()?.1).0));
    let direct: Vec<_> = parents.chain([body]).flat_map(fields).collect();
    let sections = direct.iter().filter(|(name, _)| PAGING_SECTIONS.contains(&&*plain(name)));
    sections.flat_map(|(_, section)| fields(section)).chain(direct.iter().copied()).collect()
}

/// A flag's name, and whether it says that more follows.
fn flag<'v>(fields: &[(&'v str, &Value)]) -> Option<(&'v str, bool)> {
    fields.iter().find_map(|(name, value)| {
        let (is_set, plain) = (value.as_bool()?, plain(name));
        let is_more = MORE_FLAGS.contains(&&*plain);
        (is_more || END_FLAGS.contains(&&*plain)).then_some((*name, is_set == is_more))
    })
}

/// The name of a field that says that another page follows.
fn sign_of_more<'v>(fields: &[(&'v str, &Value)]) -> Option<&'v str> {
    if let Some((name, has_more)) = flag(fields) {
        return has_more.then_some(name);
    }
    let leads_on =
        |(name, value): &&(&str, &Value)| NEXT_FIELDS.contains(&&*plain(name)) && is_filled(value);
    fields.iter().find(leads_on).map(|(name, _)| *name)
}

/// Whether the cursor is counted up, with no condition on what the answer says besides its items.
fn is_guess(expr: &Expr, value: &Value, list_path: Option<&[&str]>) -> bool {
    let reads = || expr.reads().iter().filter(|path| path[0] == "response");
    let source = expr.source().replace(char::is_whitespace, "");
    let is_number = value.is_number() || value.as_str().is_some_and(|it| it.parse::<u64>().is_ok());
    let is_list = |path: &Vec<String>| {
        list_path.is_some_and(|list| path.get(2..).is_some_and(|own| own == list))
    };
    let can_end = source.contains(":null") || source.contains("?null");
    let is_told = can_end && !reads().all(is_list);
    reads().next().is_none() || (is_number && source.contains('+') && !is_told)
}

/// Why an expression that gave nothing may have looked in the wrong place.
fn doubt(reads: &[Vec<&str>], body: &Value, around: &[(&str, &Value)], is_first: bool) -> Lead {
    let is_read = |name: &&str| reads.iter().flatten().any(|read| read == name);
    let mut lacks = reads.iter().map(|path| walk(body, path));
    let Some((holder, field)) = lacks.find_map(|(holder, field)| Some((holder, field?))) else {
        return Lead::default();
    };
    let fault = |other: &str| {
        let (field, other) = (quoted(field), quoted(other));
        format!("`next` reads {field}, which the answer does not have, but it has {other}")
    };
    // An earlier page had the field, so it is not misspelt.
    let names = fields(holder).map(|(name, _)| name).filter(|name| is_first && !is_read(name));
    let slip = closest(field, names);
    let filled = slip.filter(|slip| is_filled(&holder[*slip]));
    let sign = sign_of_more(around)
        .filter(|name| is_first || flag(around).is_some_and(|(own, _)| own == *name));
    match filled.or(sign.filter(|name| !is_read(name) || flag(around).is_some())) {
        Some(other) => Lead { unread: Some(fault(other)), ..Lead::default() },
        None => Lead { warning: slip.map(fault), ..Lead::default() },
    }
}

impl PollSource {
    /// For an answer with no body, which ends the listing unless a link or a count says otherwise.
    pub(crate) fn lead_of_nothing(&self, scope: &Scope, answer: &Answer<'_>) -> Lead {
        let cursor = match &self.next {
            None => return Lead::linked(answer),
            Some(NextPage::Cursor(expr)) => expr.eval(scope).ok().filter(is_filled),
            Some(NextPage::Url(_)) => None,
        };
        cursor.map(|it| counted(it, answer, &[])).filter(|lead| lead.has_more).unwrap_or_default()
    }

    /// `list_path` is absent when the whole answer is one item, whose fields then mean nothing here.
    pub(crate) fn lead(
        &self,
        scope: &Scope,
        answer: &Answer<'_>,
        body: &Value,
        list_path: Option<&[&str]>,
        is_empty: bool,
    ) -> Result<Lead, String> {
        let Some(next) = &self.next else {
            let around = list_path.map(|path| paging_fields(body, &[path])).unwrap_or_default();
            // Where a link or a flag has ended the listing, the count adds nothing.
            let count = page_count(answer, &around)
                .filter(|_| list_path.is_some() && answer.is_first() && flag(&around).is_none())
                .filter(|(_, count)| is_before_last(answer, &around, *count));
            let sign = sign_of_more(&around).or(count.map(|(name, _)| name));
            let warning = sign.filter(|_| !answer.has_link).map(|name| {
                format!("the answer has {}, but the poll has no `next` to read on", quoted(name))
            });
            let has_more = flag(&around).is_some_and(|(_, has_more)| has_more);
            return Ok(Lead { has_more, warning, ..Lead::linked(answer) });
        };
        let (NextPage::Url(expr) | NextPage::Cursor(expr)) = next;
        let reads = body_reads(expr);
        let paths: Vec<_> = reads.iter().map(Vec::as_slice).chain(list_path).collect();
        let around = paging_fields(body, &paths);
        let has_more = flag(&around).map(|(_, has_more)| has_more);
        if has_more == Some(false) {
            return Ok(Lead::default());
        }
        let has_more = has_more.is_some();
        let meets_null = |path: &Vec<&str>| matches!(walk(body, path), (Value::Null, Some(_)));
        // The last page often leaves out the field that leads on, or makes it empty or false. A
        // cursor that is taken from the last item has no value on an empty page.
        let value = match expr.eval(scope) {
            Ok(value) if !(value.is_null() || value == "" || value == false) => value,
            Err(error)
                if !(error.is_missing_field()
                    || (body.is_object() && reads.iter().any(meets_null))
                    || (is_empty && !has_more)) =>
            {
                return Err(format!("`next` could not be evaluated: {error}"));
            }
            _ if body.is_object() => return Ok(doubt(&reads, body, &around, answer.is_first())),
            _ => return Ok(Lead::default()),
        };
        let next = match next {
            NextPage::Url(_) => Next::Url(value),
            NextPage::Cursor(_) if !has_more && is_guess(expr, &value, list_path) => {
                return Ok(counted(value, answer, if list_path.is_some() { &around } else { &[] }));
            }
            NextPage::Cursor(_) => Next::Cursor(value),
        };
        Ok(Lead { next: Some(next), has_more, page_count: answer.earlier_count, ..Lead::default() })
    }
}
