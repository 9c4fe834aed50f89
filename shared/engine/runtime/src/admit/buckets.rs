//! Collects items into buckets, and turns each bucket into a run.
//!
//! Invariant: an item and its bucket's header are written together, and closing swaps the header
//! for a run in one commit. So each item is in exactly one run.

use serde_json::{Map, Value};
use tripline_ports::Key;
use tripline_records::{Error, Handled, INLINE_BYTES, KeyedEntry, Result, Txn, entry_folder, keys};
use tripline_rules::screening::Passed;
use tripline_rules::{
    Bucket, ClaimId, Collected, Entry, EntryId, ErrorSource, Json, Origin, Outcome, Run, RunId,
};

use super::Buckets;
use crate::arrival::Arrival;
use crate::lifecycle::{Opening, Refusal};

impl Buckets {
    pub(super) async fn collect(
        &self,
        txn: &mut Txn<'_>,
        arrival: &Arrival<'_>,
        keyed: &mut KeyedEntry,
        bucket_id: &str,
        passed: &Passed,
    ) -> Result<()> {
        let no_bucket = || Error::Damaged("an item has the key of no bucket".to_owned());
        let settings = arrival.trigger.bucket.as_ref().ok_or_else(no_bucket)?;
        let (key, origin, bytes) = (keys::bucket(bucket_id), &arrival.origin, passed.payload.len());
        let order = keyed.entry.arrival_order();
        let event = keyed.event_mut()?;
        txn.lock_key_ahead(&key).await;
        let open = txn.get::<Bucket>(&key).await?;
        // A late item of an older version must not hold the live version's bucket open.
        let live = match &open {
            Some(bucket) if bucket.origin.file != origin.file => {
                self.lifecycle.live_file_for(origin).await?
            }
            _ => None,
        };
        let live =
            live.as_ref().and_then(|it| it.workflow.triggers.get(&origin.trigger)?.bucket.as_ref());
        let settings = &Bucket::stricter(settings, live.unwrap_or(settings));
        let mut bucket = match open {
            Some(bucket) if bucket.takes(bytes, origin.created_at) && !bucket.is_full(settings) => {
                bucket
            }
            Some(bucket) => {
                // It closes in a commit of its own, and the item is decided afresh.
                txn.unlock().await;
                self.close_if(&key, |open| open.run == bucket.run).await?;
                return Err(Error::StartOver);
            }
            None => {
                let unique = ClaimId::new(event.id.0.as_str(), &[event.receipt.as_str()]);
                Bucket::open(RunId(EntryId::new(&unique, &event.receipt)), origin.clone(), txn.now)
            }
        };

        let steps_read_request = arrival.file.workflow.steps_read(&["request"]);
        let request = event.request.clone().filter(|_| steps_read_request);
        let mut item =
            Collected { event: event.id.clone(), payload: event.payload.clone(), request };
        let folder = entry_folder(&bucket.run.0);
        for json in [Some(&mut item.payload), item.request.as_mut()].into_iter().flatten() {
            self.records.offload(json, INLINE_BYTES, &folder).await?;
        }
        txn.put(&Key::new(keys::collected(&bucket.run), order), &item)?;
        event.run = Some(bucket.run.clone());
        event.conclude(Outcome::Collected, "It was collected in a bucket.");

        let is_unrounded = origin.is_unrounded && bucket.origin.is_unrounded;
        bucket.origin = Origin { is_unrounded, ..origin.clone() };
        bucket.overlap_key.clone_from(&passed.keys.overlap);
        bucket.cancel_on.clone_from(&passed.keys.cancel_on);
        bucket.contents.last_received_at = event.received_at;
        if bucket.add(settings, bytes, txn.now) {
            self.close(txn, &key, bucket, Some(&item)).await
        } else {
            txn.put(&key, &bucket)
        }
    }

    pub(crate) async fn wake(&self, key: &Key) -> Result<Handled> {
        self.close_if(key, |bucket| bucket.closes_at <= self.records.now()).await?;
        Ok(Handled::Done)
    }

    async fn close_if(&self, key: &Key, is_ready: impl Fn(&Bucket) -> bool) -> Result<()> {
        self.records
            .retrying(|| async {
                let mut txn = self.records.txn();
                if let Some(bucket) = txn.get(key).await?.filter(&is_ready) {
                    self.close(&mut txn, key, bucket, None).await?;
                }
                txn.commit().await
            })
            .await
    }

    /// Always makes a run: one that is refused is `dropped`, and can be retried. `last` is
    /// the item that fills the bucket, which is not stored yet.
    async fn close(
        &self,
        txn: &mut Txn<'_>,
        key: &Key,
        bucket: Bucket,
        last: Option<&Collected>,
    ) -> Result<()> {
        txn.delete(key.clone());
        let Bucket { run: id, mut origin, overlap_key, cancel_on, contents, .. } = bucket;
        origin.created_at = txn.now;
        let file = self.records.file(&origin.file).await?;
        let inputs = file.workflow.resolve_inputs(file.trigger(&origin.trigger)?, &Map::new());
        let inputs = inputs.ok().filter(|inputs| !inputs.is_empty());

        let mut keyed = KeyedEntry { key: keys::claim(&id.0.claim()), entry: Entry::new(origin) };
        let run = Run::new(id, inputs.map(|inputs| Json::of(&Value::Object(inputs))));
        keyed.entry.run = Some(Run { bucket: Some(contents), overlap_key, cancel_on, ..run });
        let lock = self.lifecycle.lock_for(&keyed, last, &file, Opening::New).await?;
        if let Some(refusal) =
            self.lifecycle.open(txn, &mut keyed, &file, lock, Opening::New).await?
        {
            let (source, reason) = match refusal {
                Refusal::Overlap(reason) => (ErrorSource::Overlap, reason),
                Refusal::Plan(reason) => (ErrorSource::Plan, reason),
            };
            self.lifecycle.discard(txn, &mut keyed, source, &reason).await?;
        }
        self.records.put_entry(txn, &mut keyed).await
    }
}
