//! Requests wait only for others of their size, and each size has a bound on its memory.

use std::sync::Arc;

use anyhow::Result;
use podfence_policy::limits::REQUEST_BYTES;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::block_in_place,
};

pub const SMALL_BYTES: usize = 64 << 10;
/// Such as the update of a large workload, which holds it twice.
const MEDIUM_BYTES: usize = 512 << 10;
/// Evaluation takes memory by the JSON value, not by the byte. A large Pod has a few thousand.
const ORDINARY_VALUES: usize = 12_500;

pub struct Lanes {
    /// In bytes. Small bodies are bounded by the number of connections.
    medium_room: Arc<Semaphore>,
    large_room: Arc<Semaphore>,
    small_turns: Semaphore,
    medium_turns: Semaphore,
    large_turns: Semaphore,
    /// One thread, because the allocator keeps for each thread what that has once needed.
    large_work: ThreadPool,
}

impl Lanes {
    pub fn new() -> Result<Self> {
        Ok(Self {
            medium_room: Semaphore::new(32 * MEDIUM_BYTES).into(),
            large_room: Semaphore::new(4 * REQUEST_BYTES).into(),
            // Enough to leave room for lookups that wait on the API server.
            small_turns: Semaphore::new(16),
            medium_turns: Semaphore::new(2),
            large_turns: Semaphore::new(1),
            large_work: ThreadPoolBuilder::new().num_threads(1).build()?,
        })
    }

    /// For a body that is not small, to be held for as long as that is.
    pub async fn room_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = if bytes > MEDIUM_BYTES { &self.large_room } else { &self.medium_room };
        room.clone().acquire_many_owned(bytes as u32).await.ok()
    }

    /// A module may spin and a lookup blocks, so another thread takes over the other connections.
    /// A job that is not large stays on this one, which saves two wake-ups.
    pub async fn run<T: Send>(&self, bytes: usize, values: usize, job: impl FnOnce() -> T + Send) -> T {
        if bytes > MEDIUM_BYTES || values > ORDINARY_VALUES {
            let _turn = self.large_turns.acquire().await;
            return block_in_place(|| self.large_work.install(job));
        }
        let turns = if bytes > SMALL_BYTES { &self.medium_turns } else { &self.small_turns };
        let _turn = turns.acquire().await;
        block_in_place(job)
    }
}
