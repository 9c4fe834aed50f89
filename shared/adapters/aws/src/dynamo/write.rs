//! Writes: one change is a plain conditional write, and several are a transaction.
//!
//! Invariant: `Conflict` is answered only when it is certain that nothing was written.

use std::collections::HashMap;

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{
    ConditionCheck, Delete, Put, ReturnValuesOnConditionCheckFailure, TransactWriteItem, Update,
};
use tripline_ports::{Change, Condition, Error, FIRST_FORMAT, Revision, WriteError};

use super::DynamoStore;
use super::item::{self, Item};
use crate::backoff::Backoff;
use crate::sdk::{OperationError, ProvideErrorMetadata, SdkError, SdkFault, describe, port_error};

const WRITING: &str = "could not write to the store";
const ADD: &str = "SET #revision = :zero, #format = :format ADD #count :amount";

/// A condition with its placeholders, built together because an unused one is an error.
#[derive(Default)]
struct Clause {
    condition: Option<&'static str>,
    names: Option<HashMap<String, String>>,
    values: Option<Item>,
}

/// Sets a [`Clause`] on any of the SDK's builders, which have these methods but no trait for them.
macro_rules! clause_on {
    ($builder:expr, $clause:expr) => {{
        let clause: Clause = $clause;
        $builder
            .set_condition_expression(clause.condition.map(str::to_owned))
            .set_expression_attribute_names(clause.names)
            .set_expression_attribute_values(clause.values)
    }};
}

impl Clause {
    /// Each of `names` is written `#name` in an expression.
    fn new(condition: &'static str, names: &[&str], values: &[(&str, u64)]) -> Self {
        let names = names.iter().map(|name| (format!("#{name}"), name.to_string())).collect();
        let values: Item =
            values.iter().map(|(name, value)| (name.to_string(), item::number(value))).collect();
        let values = (!values.is_empty()).then_some(values);
        Self { condition: Some(condition), names: Some(names), values }
    }

    fn of(condition: Condition) -> Self {
        match condition {
            Condition::Any => Self::default(),
            Condition::Absent => Self::new("attribute_not_exists(#pk)", &[item::PARTITION], &[]),
            Condition::At(Revision(at)) => {
                Self::new("#revision = :revision", &[item::REVISION], &[(":revision", at)])
            }
        }
    }

    /// For the update [`ADD`]. An amount that is over the cap by itself can never be added.
    fn adding(amount: u64, cap: Option<u64>) -> Result<Self, WriteError> {
        let room = cap.unwrap_or(u64::MAX).checked_sub(amount).ok_or(WriteError::Conflict)?;
        Ok(Self::new(
            "attribute_not_exists(#count) OR #count <= :room",
            &[item::REVISION, item::FORMAT_VERSION, "count"],
            &[(":zero", 0), (":format", FIRST_FORMAT.into()), (":amount", amount), (":room", room)],
        ))
    }
}

/// How one attempt at a plain write failed.
enum WriteFailure {
    /// The condition did not hold. A put learns which revision it met.
    Unmet(Option<Revision>),
    Failed(SdkFault, Error),
}

impl<E: OperationError> From<SdkError<E>> for WriteFailure {
    fn from(error: SdkError<E>) -> Self {
        match error.code() {
            Some("ConditionalCheckFailedException") => Self::Unmet(None),
            _ => Self::Failed(SdkFault::of(&error), port_error(WRITING, &error)),
        }
    }
}

/// Whether a write may be sent again when it is not known to have failed.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    /// A put has its revision here. If a retry finds that revision stored, the first attempt
    /// worked.
    Harmless(Option<Revision>),
    Harmful,
}

impl DynamoStore {
    pub(super) async fn write_one(&self, change: &Change) -> Result<(), WriteError> {
        match change {
            Change::Put(record, condition) => {
                let request = clause_on!(self.unretried.put_item(), Clause::of(*condition))
                    .table_name(&self.table)
                    .set_item(Some(item::from_record(record)?))
                    .return_values_on_condition_check_failure(
                        ReturnValuesOnConditionCheckFailure::AllOld,
                    );
                let attempt = || async { request.clone().send().await.map_err(put_failure) };
                persist(Repeat::Harmless(Some(record.revision)), attempt).await
            }
            Change::Delete(key, condition) => {
                let request = clause_on!(self.unretried.delete_item(), Clause::of(*condition))
                    .table_name(&self.table)
                    .set_key(Some(item::from_key(key)));
                persist(Repeat::Harmless(None), || async { Ok(request.clone().send().await?) })
                    .await
            }
            Change::Add { key, amount, cap } => {
                let request =
                    clause_on!(self.unretried.update_item(), Clause::adding(*amount, *cap)?)
                        .table_name(&self.table)
                        .set_key(Some(item::from_key(key)))
                        .update_expression(ADD);
                persist(Repeat::Harmful, || async { Ok(request.clone().send().await?) }).await
            }
            Change::Check(key, condition) => {
                let stored = self.get_item(key).await?.as_ref().map(item::revision).transpose()?;
                if condition.holds(stored) { Ok(()) } else { Err(WriteError::Conflict) }
            }
        }
    }

    /// The SDK resends an unanswered transaction under one token, so that it applies once.
    pub(super) async fn write_all(&self, changes: &[Change]) -> Result<(), WriteError> {
        // DynamoDB has no check without a condition.
        let actions = changes
            .iter()
            .filter(|change| !matches!(change, Change::Check(_, Condition::Any)))
            .map(|change| self.action(change))
            .collect::<Result<Vec<_>, _>>()?;
        if actions.is_empty() {
            return Ok(());
        }
        let request = self.client.transact_write_items().set_transact_items(Some(actions));
        let mut backoff = Backoff::new();
        loop {
            let Err(error) = request.clone().send().await else { return Ok(()) };
            let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) =
                error.as_service_error()
            else {
                return Err(port_error(WRITING, &error).into());
            };
            let reasons = cancelled.cancellation_reasons();
            let any = |code| reasons.iter().any(|reason| reason.code() == Some(code));
            if any("ConditionalCheckFailed") {
                return Err(WriteError::Conflict);
            }
            if any("ValidationError") {
                return Err(Error::Refused(format!("{WRITING}: {}", describe(&error))).into());
            }
            if !backoff.again().await {
                return Err(port_error(WRITING, &error).into());
            }
        }
    }

    fn action(&self, change: &Change) -> Result<TransactWriteItem, WriteError> {
        let (action, key) = (TransactWriteItem::builder(), Some(item::from_key(change.key())));
        let refused = |error: BuildError| Error::Refused(format!("{WRITING}: {error}"));
        let action = match change {
            Change::Put(record, condition) => {
                let put = clause_on!(Put::builder(), Clause::of(*condition));
                let put = put.set_item(Some(item::from_record(record)?));
                action.put(put.table_name(&self.table).build().map_err(refused)?)
            }
            Change::Delete(_, condition) => {
                let delete = clause_on!(Delete::builder(), Clause::of(*condition)).set_key(key);
                action.delete(delete.table_name(&self.table).build().map_err(refused)?)
            }
            Change::Check(_, condition) => {
                let check = clause_on!(ConditionCheck::builder(), Clause::of(*condition));
                let check = check.set_key(key).table_name(&self.table);
                action.condition_check(check.build().map_err(refused)?)
            }
            Change::Add { amount, cap, .. } => {
                let update = clause_on!(Update::builder(), Clause::adding(*amount, *cap)?);
                let update = update.set_key(key).update_expression(ADD);
                action.update(update.table_name(&self.table).build().map_err(refused)?)
            }
        };
        Ok(action.build())
    }
}

fn put_failure(error: SdkError<PutItemError>) -> WriteFailure {
    match error.as_service_error() {
        Some(PutItemError::ConditionalCheckFailedException(unmet)) => {
            WriteFailure::Unmet(unmet.item().and_then(|met| item::revision(met).ok()))
        }
        _ => error.into(),
    }
}

async fn persist<T, F>(repeat: Repeat, attempt: impl Fn() -> F) -> Result<(), WriteError>
where
    F: Future<Output = Result<T, WriteFailure>>,
{
    let mut backoff = Backoff::new();
    let mut unanswered = None;
    loop {
        let (fault, error) = match attempt().await {
            Ok(_) => return Ok(()),
            Err(WriteFailure::Failed(fault, error)) => (fault, error),
            Err(WriteFailure::Unmet(met)) => {
                return match unanswered {
                    None => Err(WriteError::Conflict),
                    Some(_) if met.is_some() && repeat == Repeat::Harmless(met) => Ok(()),
                    // The unanswered attempt may have been applied, and then overwritten.
                    Some(error) => Err(WriteError::Failed(error)),
                };
            }
        };
        let may_retry = match fault {
            SdkFault::Throttled | SdkFault::Busy => true,
            SdkFault::Unknown => repeat != Repeat::Harmful,
            SdkFault::Rejected => false,
        };
        if !may_retry || !backoff.again().await {
            return Err(error.into());
        }
        if fault == SdkFault::Unknown {
            unanswered = Some(error);
        }
    }
}
