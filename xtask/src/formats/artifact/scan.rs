//! Lists the members of an archive in one pass. Each program or library goes to a nameless
//! temporary file, which a second thread parses and drops.

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use super::content::HEAD;
use super::{Content, File, Limits};
use crate::formats::archive::read::{self, Member, Visitor};
use crate::sys::{Result, cannot_run};

const MAX_KEPT_TEXT: usize = 512 << 20;

/// Each member in the archive's order, with its file if it is one.
pub type Listing = Vec<(Member, Option<File>)>;

struct Scanner {
    listed: Listing,
    limits: Limits,
    kept_text: usize,
    buffer: Vec<u8>,
    /// Takes a temporary file, with the index of its member.
    parser: SyncSender<(usize, std::fs::File)>,
    /// A failure to write a temporary file, which says nothing against the archive.
    write_error: Option<io::Error>,
}

/// Returns the members, and why the archive could not be read to its end, if that is so.
pub fn members(
    read: impl FnOnce(Visitor) -> io::Result<()>,
) -> Result<(Listing, Option<io::Error>)> {
    let (parser, received) = mpsc::sync_channel(2);
    let parse = |(index, file)| (index, Content::of_binary(&file));
    let parsing = thread::spawn(move || Vec::from_iter(received.into_iter().map(parse)));
    let mut scanner = Scanner {
        listed: Vec::new(),
        limits: Limits::default(),
        kept_text: 0,
        buffer: vec![0; 1 << 18],
        parser,
        write_error: None,
    };
    let failure = read(&mut |member, content| scanner.add(member, content)).err();
    let Scanner { mut listed, parser, write_error, .. } = scanner;
    drop(parser);
    for (index, content) in parsing.join().expect("parsing does not panic") {
        if let Some((_, Some(file))) = listed.get_mut(index) {
            file.content = content;
        }
    }
    match write_error {
        None => Ok((listed, failure)),
        Some(error) => Err(cannot_run!("cannot write a temporary file: {error}")
            .help("set TMPDIR to a folder with room for the largest library")),
    }
}

impl Scanner {
    fn add(&mut self, member: Member, content: &mut dyn Read) -> io::Result<()> {
        self.count(&member).map_err(io::Error::other)?;
        let is_file = member.kind == read::Kind::File;
        let file = is_file.then(|| self.read_file(&member, content)).transpose()?;
        self.listed.push((member, file));
        Ok(())
    }

    /// Counts a member against the limits, before it is read.
    fn count(&mut self, member: &Member) -> Result<(), String> {
        let target = match &member.kind {
            read::Kind::Symlink(target) | read::Kind::HardLink(target) => target.len(),
            _ => 0,
        };
        if member.name.len().max(target) as u64 > read::PATH_MAX {
            return Err("a member's name is longer than any system allows".to_owned());
        }
        // Each folder above it may become an entry too.
        let depth = member.name.matches('/').count();
        self.limits.add(member.name.len() * (1 + depth / 8) + target, member.size)
    }

    fn read_file(&mut self, member: &Member, content: &mut dyn Read) -> io::Result<File> {
        let (mut reader, mut head) = (flate2::CrcReader::new(content), Vec::new());
        reader.by_ref().take(HEAD).read_to_end(&mut head)?;
        let content = if Content::is_binary(&member.name, &head) {
            self.send_to_parser(&mut head.chain(&mut reader))?;
            Content::Opaque
        } else {
            let content = Content::of_stream(&member.name, head, &mut reader)?;
            while reader.read(&mut self.buffer)? > 0 {}
            content
        };
        self.kept_text += content.text_bytes();
        if self.kept_text > MAX_KEPT_TEXT {
            return Err(io::Error::other("it holds implausibly many scripts and file lists"));
        }
        Ok(File { size: member.size, crc: Some(reader.crc().sum()), content })
    }

    fn send_to_parser(&mut self, content: &mut dyn Read) -> io::Result<()> {
        let mut keep = |error: io::Error| self.write_error.insert(error).kind();
        let mut file = tempfile::tempfile().map_err(&mut keep)?;
        while let count @ 1.. = content.read(&mut self.buffer)? {
            file.write_all(&self.buffer[..count]).map_err(&mut keep)?;
        }
        self.parser.send((self.listed.len(), file)).map_err(io::Error::other)
    }
}
