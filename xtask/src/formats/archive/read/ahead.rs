//! Reads a stream on a thread of its own, so that decompression goes on while its output is used.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

const CHUNK: usize = 512 << 10;
/// Enough to bridge a run of small files, which take longer to write than to decompress.
const MOST_WAITING: usize = 16;

type Chunk = io::Result<Vec<u8>>;

pub struct Ahead {
    waiting: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
}

/// Gives `consume` the stream that `open` opens. It meets an error where that stream would have.
pub fn read<R: Read, T>(
    open: impl FnOnce() -> io::Result<R> + Send,
    consume: impl FnOnce(Ahead) -> T,
) -> T {
    let (sender, waiting) = mpsc::sync_channel(MOST_WAITING);
    thread::scope(|scope| {
        scope.spawn(move || {
            if let Err(error) = open().and_then(|stream| send_all(stream, &sender)) {
                let _ = sender.send(Err(error));
            }
        });
        consume(Ahead { waiting, current: Cursor::default() })
    })
}

/// Stops early if the other side has had enough.
fn send_all(mut stream: impl Read, sender: &SyncSender<Chunk>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        let read = stream.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
        if chunk.is_empty() || sender.send(Ok(chunk)).is_err() || read.is_err() {
            return read.map(drop);
        }
    }
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty()
            && let Ok(next) = self.waiting.recv()
        {
            self.current = Cursor::new(next?);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("broken"))
        }
    }

    #[test]
    fn an_error_follows_all_that_came_before_it() {
        for length in [0, 1, CHUNK, 2 * CHUNK + 7] {
            let (sent, mut got) =
                (Vec::from_iter((0..length).map(|n| (n % 251) as u8)), Vec::new());
            let ended = read(|| Ok(sent.chain(Broken)), |mut all| all.read_to_end(&mut got));
            assert_eq!(ended.unwrap_err().to_string(), "broken");
            assert!(got == sent, "length {length}");
        }
    }

    #[test]
    fn an_endless_stream_is_left_when_the_reader_stops() {
        let first = read(|| Ok(io::repeat(7)), |mut all| all.read(&mut [0]));
        assert_eq!(first.unwrap(), 1);
    }
}
