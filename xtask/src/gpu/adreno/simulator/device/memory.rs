//! Buffers and images. Each buffer is a file, which a launch maps into its memory.

use std::collections::HashMap;
use std::io::{Seek, SeekFrom, Write};
use std::rc::Rc;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::NamedTempFile;

use crate::gpu::adreno::simulator::limits::{
    BUFFER_ALIGNMENT, MAX_BUFFER_SIZE, MAX_IMAGE_DEPTH, MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE,
};
use crate::sys::{Error, Result, fault, files};

/// The live memory objects, by the ID that the driver gave each one.
pub struct Objects {
    folder: Utf8PathBuf,
    alive: HashMap<u64, Object>,
}

#[derive(Clone)]
pub struct Object {
    /// Sub-buffers and images share their buffer's file, and keep it alive.
    file: Rc<NamedTempFile>,
    offset: u64,
    size: u64,
    /// Whether kernels may write to it.
    is_writable: bool,
    is_sub_buffer: bool,
    pub image: Option<Image>,
}

#[derive(Clone, Copy, Default)]
pub struct Image {
    pub dimensions: u64,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub channels: u64,
    /// A letter, as `executor.h` lists them.
    pub format: u64,
}

impl Objects {
    pub fn new(folder: &Utf8Path) -> Self {
        Self { folder: folder.to_owned(), alive: HashMap::new() }
    }

    pub fn get(&self, id: u64) -> Option<&Object> {
        self.alive.get(&id)
    }

    pub fn release(&mut self, id: u64) {
        self.alive.remove(&id);
    }

    pub fn create_buffer(&mut self, id: u64, is_writable: bool, size: u64) -> Result<()> {
        ensure!(
            (1..=MAX_BUFFER_SIZE).contains(&size),
            "a buffer must have 1 to {MAX_BUFFER_SIZE} bytes, and not {size}"
        );
        let file = Rc::new(NamedTempFile::new_in(&self.folder)?);
        file.as_file().set_len(size)?;
        let buffer =
            Object { file, offset: 0, size, is_writable, is_sub_buffer: false, image: None };
        self.alive.insert(id, buffer);
        Ok(())
    }

    pub fn create_sub_buffer(
        &mut self,
        id: u64,
        is_writable: bool,
        parent: u64,
        origin: u64,
        size: u64,
    ) -> Result<()> {
        let part = self.part(parent, origin, size)?;
        ensure!(!part.is_sub_buffer, "its parent is itself a sub-buffer");
        ensure!(size > 0, "the region is empty");
        ensure!(
            origin.is_multiple_of(BUFFER_ALIGNMENT),
            "the origin {origin} is not a multiple of {BUFFER_ALIGNMENT}"
        );
        let is_writable = is_writable && part.is_writable;
        self.alive.insert(id, Object { is_writable, is_sub_buffer: true, ..part });
        Ok(())
    }

    /// With a `buffer` of 0, the image has memory of its own.
    pub fn create_image(
        &mut self,
        id: u64,
        is_writable: bool,
        buffer: u64,
        image: Image,
    ) -> Result<()> {
        let Image { width, height, depth, .. } = image;
        let sides = 1..=if image.dimensions > 1 { MAX_IMAGE_SIDE } else { MAX_IMAGE_PIXELS };
        ensure!(
            sides.contains(&width) && sides.contains(&height),
            "an image cannot be {width} by {height} pixels"
        );
        ensure!((1..=MAX_IMAGE_DEPTH).contains(&depth), "an image cannot be {depth} pixels deep");
        let size = width
            * height
            * depth
            * image.channels
            * if image.format == u64::from(b'h') { 2 } else { 4 };
        if buffer == 0 {
            self.create_buffer(id, is_writable, size)?;
        }
        let part = self.part(if buffer == 0 { id } else { buffer }, 0, size)?;
        let is_writable = is_writable && part.is_writable;
        self.alive.insert(id, Object { is_writable, image: Some(image), ..part });
        Ok(())
    }

    pub fn write(&self, id: u64, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.part(id, offset, bytes.len() as u64)?.open()?.write_all(bytes)?)
    }

    pub fn read(&self, id: u64, offset: u64, size: u64) -> Result<Vec<u8>> {
        Ok(files::read_up_to(self.part(id, offset, size)?.open()?, size)?)
    }

    pub fn fill(&self, id: u64, offset: u64, size: u64, pattern: &[u8]) -> Result<()> {
        let part = self.part(id, offset, size)?;
        let step = pattern.len() as u64;
        ensure!(
            step.is_power_of_two() && (offset | size).is_multiple_of(step),
            "a pattern of {step} bytes cannot fill {size} bytes at offset {offset}"
        );
        Ok(part.open()?.write_all(&pattern.repeat((size / step) as usize))?)
    }

    /// A range of a buffer, which must lie within it.
    fn part(&self, id: u64, offset: u64, size: u64) -> Result<Object> {
        let buffer = self.get(id).filter(|object| object.image.is_none());
        let buffer = buffer.ok_or_else(|| Error::fault("an argument is not a buffer"))?;
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= buffer.size),
            "{size} bytes at offset {offset} are out of bounds of a buffer of {}",
            buffer.size
        );
        Ok(Object { offset: buffer.offset + offset, size, ..buffer.clone() })
    }
}

impl Object {
    fn open(&self) -> Result<&std::fs::File> {
        let mut file = self.file.as_file();
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file)
    }

    /// The object as an argument on the executor's command line.
    pub fn argument(&self) -> String {
        let Image { width, height, depth, channels, format, .. } = self.image.unwrap_or_default();
        let is_writable = u8::from(self.is_writable);
        let path = self.file.path().display();
        format!(
            "memory:{}:{}:{is_writable}:{width}:{height}:{depth}:{channels}:{format}:{path}",
            self.offset, self.size
        )
    }
}
