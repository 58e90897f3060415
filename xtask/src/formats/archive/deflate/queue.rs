//! Compresses blocks on all cores, and gives them back in order.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver};

use super::Piece;

/// With this many blocks queued, no core waits while the writer is busy.
const WAITING_PER_CORE: usize = 6;
/// Bounds memory on machines with many cores.
const MAX_WAITING: usize = 64;

#[derive(Default)]
pub struct Queue(VecDeque<Receiver<io::Result<Piece>>>);

impl Queue {
    pub fn push(&mut self, block: Vec<u8>, is_last: bool) {
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(super::compress(&block, is_last))));
        self.0.push_back(receiver);
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= (WAITING_PER_CORE * rayon::current_num_threads()).min(MAX_WAITING)
    }

    /// Waits for the oldest.
    pub fn pop(&mut self) -> io::Result<Option<Piece>> {
        self.0.pop_front().map(|piece| piece.recv().map_err(io::Error::other)?).transpose()
    }
}
