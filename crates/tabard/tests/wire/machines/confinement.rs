//! What a guest and its helpers have, as the host's kernel reports it.

use std::fs;

use testkit::{isolated, shell};

use super::{board, node, pid_of_part};

/// The mounts of a process, but for the system's libraries and firmware, which must be read-only.
fn mounts(pid: u32) -> Vec<String> {
    let table = fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap();
    let mounts = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(4);
        Some(format!("{} {}", fields.next()?, &fields.next()?[..2]))
    });
    let is_systems =
        |it: &String| (it.starts_with("/usr/") || it.starts_with("/lib")) && it.ends_with("ro");
    let mut mounts = Vec::from_iter(mounts.filter(|it| !is_systems(it)));
    mounts.sort();
    mounts
}

fn status(pid: u32, key: &str) -> String {
    shell(&format!("sed -n 's/^{key}:\\s*//p' /proc/{pid}/status"))
}

#[test]
#[ignore = "scripts/test-vm runs it"]
fn qemu_has_no_file_of_the_tenants_and_neither_helper_has_a_network() {
    isolated(|| {
        let node = node();
        board(&node, "vm", "--allow 192.0.2.1");
        let (warden, root) = (node.pid_of("acme"), node.tenant("show acme")["host_id"].to_string());
        let [qemu, virtiofsd] = ["qemu", "virtiofsd"].map(|name| pid_of_part(&node, name));

        for pid in [warden, qemu, virtiofsd] {
            assert!(status(pid, "Uid").starts_with(&root));
            assert_eq!([status(pid, "NoNewPrivs"), status(pid, "Seccomp")], ["1", "2"]);
            shell(&format!("grep -q tenant-acme /proc/{pid}/cgroup"));
        }
        for kind in ["user", "mnt", "pid", "net", "ipc"] {
            let count = format!(
                "readlink /proc/{{1,{warden},{qemu},{virtiofsd}}}/ns/{kind} | sort -u | wc -l"
            );
            assert_eq!(shell(&count), "4", "{kind}");
        }
        for pid in [qemu, virtiofsd] {
            assert_eq!(status(pid, "Seccomp_filters").parse::<u32>().map(|it| it >= 2), Ok(true));
            assert_eq!(shell(&format!("nsenter --net --target {pid} ip -brief link show up")), "");
        }

        assert_eq!([status(qemu, "CapPrm"), status(qemu, "CapBnd")], ["0000000000000000"; 2]);
        assert_eq!(mounts(qemu), ["/ ro", "/dev rw", "/initramfs ro", "/kernel ro"]);
        let held = shell(&format!("readlink /proc/{qemu}/fd/* | grep '^/' | sort -u"));
        let is_its_own =
            |it: &str| it == "/dev/null" || it.ends_with("/net/tun") || it.starts_with("/memfd:");
        assert!(held.lines().all(is_its_own), "{held}");

        // Those for files and for changing ids. Its own root is the volume.
        assert_eq!(status(virtiofsd, "CapPrm"), "00000000000000db");
        assert_eq!(mounts(virtiofsd), ["/ rw"]);
    });
}

/// Stands in for a guest's kernel: it sends frames on a copy of qemu's tap, and prints which of them
/// come out of the interface that the tenant is bridged to.
const SEND_FRAMES: &str = r#"
import ctypes, ipaddress, os, socket, sys
pid, number, mac = int(sys.argv[1]), int(sys.argv[2]), bytes.fromhex(sys.argv[3].replace(":", ""))
PIDFD_GETFD, VIRTIO_HEADER = 438, bytes(12)
tap = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(pid), number, 0)
far = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
far.bind(("far", 0))
far.settimeout(30)
def ip(text): return ipaddress.ip_address(text).packed
def packet(source, to, protocol, body, tag=b""):
    head = b"\x60\0\0\0" + len(body).to_bytes(2, "big") + bytes([protocol, 255]) + ip(source) + ip(to)
    return b"\x33\x33\0\0\0\1" + mac + tag + b"\x86\xdd" + head + body
def advert(target, mark, source="2001:db8::10", tag=b""):
    return packet(source, "ff02::1", 58, b"\x88\0\0\0\x20\0\0\0" + ip(target) + mark, tag)
opening = b"\x10\0\x1a\x85" + bytes(8) + b"\x50\x02" + bytes(6)
for frame in [
    advert("2001:db8::2", b"MARK another's address"),
    advert("2001:db8::10", b"MARK another's source", source="2001:db8::2"),
    advert("2001:db8::10", b"MARK a VLAN", tag=b"\x81\0\0\x07"),
    packet("2001:db8::10", "2001:db8::99", 6, opening + b"MARK a call to the storage"),
    advert("2001:db8::10", b"MARK its own address"),
]:
    os.write(tap, VIRTIO_HEADER + frame)
while b"MARK its own" not in (frame := far.recv(2000)):
    if b"MARK" in frame: print(frame.split(b"MARK ")[1].decode())
print("its own address")
"#;

#[test]
#[ignore = "scripts/test-vm runs it"]
fn a_guests_frames_are_held_to_its_own_address_and_its_callers() {
    isolated(|| {
        let node = node();
        shell("ip link add wire type veth peer name far; ip link set wire up; ip link set far up");
        node.tenant("add acme --size 16M --listen 2001:db8::10 --interface wire --isolation vm");
        fs::write(node.path("send.py"), SEND_FRAMES).unwrap();
        let passed = node.sh(&format!(
            "tap=$(find /proc/{qemu}/fd -lname '*/net/tun' -printf %f)
             mac=$(grep -aoP 'mac=\\K[0-9a-f:]+' /proc/{qemu}/cmdline)
             python3 send.py {qemu} $tap $mac",
            qemu = pid_of_part(&node, "qemu")
        ));
        assert_eq!(passed, "its own address");
    });
}
