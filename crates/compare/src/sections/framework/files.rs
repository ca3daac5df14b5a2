//! The few things that the benchmarks do to files, over NFSv3 and through a mount.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::fs::{Advice, fadvise};
use testkit::client::nfs3::{Handle, How, SetAttrs, Stable};

use crate::rig::client::Client;
use crate::rig::fuse::Mount;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    No,
    Yes,
}

/// Paths start at the top of the tree.
pub(super) trait Files {
    type Open;

    fn make_directory(&self, path: &str);
    fn create(&self, path: &str) -> Self::Open;
    /// With none of the file's data in a client's cache.
    fn open(&self, path: &str) -> Self::Open;
    fn read(&self, file: &Self::Open, offset: usize, len: usize) -> Vec<u8>;
    fn write(&self, file: &Self::Open, offset: usize, data: &[u8], flush: Flush);
    fn remove(&self, path: &str);
    fn remove_directory(&self, path: &str);
}

impl Client {
    fn place<'a>(&self, path: &'a str) -> (Handle, &'a str) {
        match path.rsplit_once('/') {
            Some((dir, name)) => (self.find(dir), name),
            None => (self.root.clone(), path),
        }
    }
}

/// Nothing is cached: each name of a path is looked up at every use.
impl Files for Client {
    type Open = Handle;

    fn make_directory(&self, path: &str) {
        let (dir, name) = self.place(path);
        self.nfs.mkdir(&dir, name, SetAttrs::mode(0o755)).expect("MKDIR");
    }

    fn create(&self, path: &str) -> Handle {
        let (dir, name) = self.place(path);
        self.nfs.create(&dir, name, How::Guarded(SetAttrs::mode(0o644))).expect("CREATE").handle
    }

    fn open(&self, path: &str) -> Handle {
        self.find(path)
    }

    fn read(&self, file: &Handle, offset: usize, len: usize) -> Vec<u8> {
        let len = len.try_into().expect("a length that fits 32 bits");
        self.nfs.read(file, offset as u64, len).expect("READ").0
    }

    fn write(&self, file: &Handle, offset: usize, data: &[u8], flush: Flush) {
        let how = if flush == Flush::Yes { Stable::FileSync } else { Stable::Unstable };
        let written = self.nfs.write(file, offset as u64, data, how).expect("WRITE");
        assert!(written.count as usize == data.len() && written.stable >= how, "{written:?}");
    }

    fn remove(&self, path: &str) {
        let (dir, name) = self.place(path);
        self.nfs.remove(&dir, name).expect("REMOVE");
    }

    fn remove_directory(&self, path: &str) {
        let (dir, name) = self.place(path);
        self.nfs.rmdir(&dir, name).expect("RMDIR");
    }
}

impl Files for Mount {
    type Open = File;

    fn make_directory(&self, path: &str) {
        fs::create_dir(self.path(path)).expect("mkdir");
    }

    fn create(&self, path: &str) -> File {
        File::create_new(self.path(path)).expect("creating a file")
    }

    fn open(&self, path: &str) -> File {
        let file = File::options().read(true).write(true).open(self.path(path)).expect("open");
        fadvise(&file, 0, None, Advice::DontNeed).expect("fadvise");
        file
    }

    fn read(&self, file: &File, offset: usize, len: usize) -> Vec<u8> {
        let mut data = vec![0; len];
        file.read_exact_at(&mut data, offset as u64).expect("pread");
        data
    }

    fn write(&self, file: &File, offset: usize, data: &[u8], flush: Flush) {
        file.write_all_at(data, offset as u64).expect("pwrite");
        if flush == Flush::Yes {
            file.sync_all().expect("fsync");
        }
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).expect("unlink");
    }

    fn remove_directory(&self, path: &str) {
        fs::remove_dir(self.path(path)).expect("rmdir");
    }
}
