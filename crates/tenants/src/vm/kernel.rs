//! Finding the guests' kernel, and the modules that it needs.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::errors::Step;

/// The bus, then the channel to the warden, randomness, the network card, the volume, and the way to
/// give free memory back to the host.
const DRIVERS: [&str; 6] =
    ["virtio_mmio", "virtio_console", "virtio_rng", "virtio_net", "virtiofs", "virtio_balloon"];

pub(super) struct Kernel {
    pub image: PathBuf,
    /// In the order in which to load them.
    pub modules: Vec<PathBuf>,
}

impl Kernel {
    /// Without an `image`, the newest in `/boot`.
    pub(super) fn find(image: Option<&Path>) -> io::Result<Self> {
        let image = image.map_or_else(|| newest_in(Path::new("/boot")), |it| Ok(it.into()))?;
        let find = || {
            let image = image.canonicalize()?;
            Ok::<_, io::Error>(Self { modules: modules_in(&folder_of_modules(&image)?)?, image })
        };
        find().step(format_args!("use the kernel {image:?}"))
    }
}

fn newest_in(folder: &Path) -> io::Result<PathBuf> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    let numbers = |name: &String| -> Vec<u64> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    let newest = names.filter(|name| name.starts_with("vmlinuz-")).max_by_key(numbers);
    newest.map(|name| folder.join(name)).ok_or_else(|| {
        lack("there is no kernel in /boot; install linux-image-amd64, or give the node --vm-kernel")
    })
}

/// `lib/modules/VERSION`, in the image's folder or the nearest above.
fn folder_of_modules(image: &Path) -> io::Result<PathBuf> {
    let mut head = Vec::new();
    File::open(image)?.take(64 << 10).read_to_end(&mut head)?;
    if head.starts_with(b"\x7fELF") {
        // An unpacked kernel has no header that gives its version.
        let beside = fs::read_dir(image.with_file_name("lib/modules")).into_iter().flatten();
        return match &Vec::from_iter(beside.flatten())[..] {
            [only] => Ok(only.path()),
            _ => Err(lack("an unpacked kernel needs one lib/modules/VERSION beside it")),
        };
    }
    let version = version_in(&head).ok_or_else(|| lack("it is not a Linux kernel for x86"))?;
    let places = image.ancestors().flat_map(|it| ["lib", "usr/lib"].map(|lib| it.join(lib)));
    let mut places = places.map(|lib| lib.join("modules").join(version));
    places.find(|it| it.is_dir()).ok_or_else(|| lack(format!("there is no /lib/modules/{version}")))
}

/// The offsets are from the kernel's Documentation/arch/x86/boot.rst.
fn version_in(head: &[u8]) -> Option<&str> {
    head.get(0x202..0x206).filter(|magic| magic == b"HdrS")?;
    let start = 0x200 + usize::from(u16::from_le_bytes(*head.get(0x20e..)?.first_chunk()?));
    let word = head.get(start..)?.split(|byte| !byte.is_ascii_graphic()).next()?;
    str::from_utf8(word).ok().filter(|word| !word.is_empty() && !word.contains('/'))
}

fn modules_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let read = |name| {
        let path = folder.join(name);
        fs::read_to_string(&path).step(format_args!("read {path:?}"))
    };
    let (needs, built_in) = (read("modules.dep")?, read("modules.builtin")?);
    Ok(load_order(&needs, &built_in)?.into_iter().map(|file| folder.join(file)).collect())
}

/// A line of `needs` is a module, a colon, and all that it needs, with the first to load last.
fn load_order<'a>(needs: &'a str, built_in: &str) -> io::Result<Vec<&'a str>> {
    let mut order = Vec::new();
    for driver in DRIVERS {
        let is_driver = |file: &str| {
            let name = file.rsplit('/').next().and_then(|name| name.split('.').next());
            name.is_some_and(|name| name.replace('-', "_") == driver)
        };
        let mut lines = needs.lines().filter_map(|line| line.split_once(':'));
        match lines.find(|(file, _)| is_driver(file)) {
            Some((file, needed)) => {
                for file in needed.split_whitespace().rev().chain([file]) {
                    if !order.contains(&file) {
                        order.push(file);
                    }
                }
            }
            None if built_in.lines().any(is_driver) => {}
            None => return Err(lack(format!("it has no driver {driver}"))),
        }
    }
    Ok(order)
}

fn lack(what: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, what.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEEDS: &str =
        "a/virtio-rng.ko.xz: a/virtio.ko a/ring.ko\na/virtiofs.ko: a/fuse.ko a/ring.ko";
    const BUILT_IN: &str =
        "a/virtio_mmio.ko\na/virtio_console.ko\na/virtio_net.ko\na/virtio_balloon.ko";

    #[test]
    fn modules_come_once_and_after_what_they_need() {
        assert_eq!(
            load_order(NEEDS, BUILT_IN).unwrap(),
            ["a/ring.ko", "a/virtio.ko", "a/virtio-rng.ko.xz", "a/fuse.ko", "a/virtiofs.ko"]
        );
        assert_eq!(load_order(NEEDS, "").unwrap_err().to_string(), "it has no driver virtio_mmio");
    }

    #[test]
    fn the_newest_kernel_is_chosen_and_its_header_leads_to_its_modules() {
        let top = tempfile::tempdir().unwrap();
        let (boot, modules) = (top.path().join("boot"), top.path().join("lib/modules/6.12.1-test"));
        [&boot, &modules].into_iter().try_for_each(fs::create_dir_all).unwrap();
        assert!(newest_in(&boot).unwrap_err().to_string().contains("--vm-kernel"));

        let header = [&[0; 0x202][..], b"HdrS", &[0; 8], &[0x10, 0], b"6.12.1-test (a@b) #1\0"];
        fs::write(boot.join("vmlinuz-6.12.1"), header.concat()).unwrap();
        fs::write(boot.join("vmlinuz-6.9.30"), "text").unwrap();
        assert_eq!(folder_of_modules(&newest_in(&boot).unwrap()).unwrap(), modules);
        let error = folder_of_modules(&boot.join("vmlinuz-6.9.30")).unwrap_err();
        assert_eq!(error.to_string(), "it is not a Linux kernel for x86");
    }
}
