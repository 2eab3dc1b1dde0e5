//! Requests wait only for others of their size, and each size has a bound on its memory.

use std::sync::Arc;

use anyhow::Result;
use podfence_policy::limits::REQUEST_BYTES;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Evaluation takes memory by the JSON value, not by the byte. A large Pod has a few thousand.
const ORDINARY_VALUES: usize = 12_500;

#[derive(Clone, Copy)]
enum Size {
    Small,
    /// Such as the update of a large workload, which holds it twice.
    Medium,
    Large,
}

impl Size {
    fn of(bytes: usize, values: usize) -> Self {
        if values > ORDINARY_VALUES || bytes > 512 << 10 {
            Self::Large
        } else if bytes > 64 << 10 {
            Self::Medium
        } else {
            Self::Small
        }
    }
}

pub struct Lanes {
    /// In bytes, for medium and for large bodies. Small ones are bounded by the number of connections.
    room: [Arc<Semaphore>; 2],
    /// For evaluations of each size.
    turns: [Semaphore; 3],
    /// One thread, because the allocator keeps for each thread what that has once needed.
    large_work: ThreadPool,
}

impl Lanes {
    pub fn new() -> Result<Self> {
        Ok(Self {
            room: [2, 4].map(|largest| Semaphore::new(largest * REQUEST_BYTES).into()),
            // Enough small ones to leave room for lookups that wait on the API server.
            turns: [16, 2, 1].map(Semaphore::new),
            large_work: ThreadPoolBuilder::new().num_threads(1).build()?,
        })
    }

    /// To be held for as long as the body is.
    pub async fn room_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = match Size::of(bytes, 0) {
            Size::Small => return None,
            Size::Medium => &self.room[0],
            Size::Large => &self.room[1],
        };
        room.clone().acquire_many_owned(bytes as u32).await.ok()
    }

    /// A module may spin and a lookup blocks, so another thread takes over the other connections.
    /// A job that is not large stays on this one, which saves two wake-ups.
    pub async fn run<T: Send>(&self, bytes: usize, values: usize, job: impl FnOnce() -> T + Send) -> T {
        let size = Size::of(bytes, values);
        let _turn = self.turns[size as usize].acquire().await;
        tokio::task::block_in_place(|| match size {
            Size::Small | Size::Medium => job(),
            Size::Large => self.large_work.install(job),
        })
    }
}
