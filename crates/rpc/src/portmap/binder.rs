//! The rpcbind program, for a fixed set of services. Nothing can be registered with it, and it
//! forwards no calls.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use super::wire::{
    DUMP, GETADDR, GETVERSADDR, Mapping, PORT, PORTMAP, PROGRAM, RPCBIND_4, SET, Transport, UNSET,
    covers, universal,
};
use super::{Offer, Service};
use crate::xdr::{Decoder, Encoder};
use crate::{Call, Fault, Program, Udp};

pub(super) struct Binder {
    listed: Vec<Listed>,
}

#[derive(Clone, Copy, PartialEq)]
struct Listed {
    service: Service,
    transport: Transport,
    bound: SocketAddr,
}

impl Binder {
    pub(super) fn new(offers: &[Offer], listening: &[SocketAddr]) -> Self {
        let mut listed = Vec::new();
        for &bound in listening {
            for transport in [Transport::Tcp, Transport::Udp] {
                for version in PORTMAP..=RPCBIND_4 {
                    let service = Service { program: PROGRAM, version };
                    let own = Listed { service, transport, bound: (bound.ip(), PORT).into() };
                    if !listed.contains(&own) {
                        listed.push(own);
                    }
                }
            }
            listed.extend(offers.iter().map(|&(service, transport)| Listed {
                service,
                transport,
                bound,
            }));
        }
        Self { listed }
    }

    fn answer(
        &self,
        call: &Call,
        transport: Transport,
        args: &mut Decoder,
        out: &mut Encoder,
    ) -> Result<(), Fault> {
        match (call.version, call.procedure) {
            (_, SET | UNSET) => out.bool(false),
            (PORTMAP, GETADDR) => {
                let wanted = Service { program: args.u32()?, version: args.u32()? };
                let (protocol, _port) = (args.u32()?, args.u32()?);
                out.u32(self.port(call, wanted, protocol, false).unwrap_or(0).into());
            }
            (_, GETADDR) | (RPCBIND_4, GETVERSADDR) => {
                // The network id that counts is that of the call itself (RFC 1833 section 2.2.1).
                let (wanted, protocol) = (Mapping::decode(args)?.service, transport.protocol());
                let port = self.port(call, wanted, protocol, call.procedure == GETVERSADDR);
                out.opaque(universal(port.map(|port| (call.local.ip(), port).into())).as_bytes());
            }
            (_, DUMP) if transport == Transport::Tcp => self.dump(call, out),
            _ => return Err(Fault::NoSuchProcedure),
        }
        Ok(())
    }

    /// What can be reached at the address that the client asked.
    fn reachable(&self, call: &Call) -> impl Iterator<Item = &Listed> {
        self.listed.iter().filter(|listed| covers(listed.bound, call.local.ip()))
    }

    /// Unless `exact`, another version will do: the program then tells the client which it has.
    fn port(&self, call: &Call, wanted: Service, protocol: u32, exact: bool) -> Option<u16> {
        self.reachable(call)
            .filter(|listed| listed.transport.protocol() == protocol)
            .filter(|listed| listed.service.program == wanted.program)
            .filter(|listed| !exact || listed.service == wanted)
            .min_by_key(|listed| listed.service != wanted)
            .map(|listed| listed.bound.port())
    }

    fn dump(&self, call: &Call, out: &mut Encoder) {
        if call.version == PORTMAP {
            for Listed { service, transport, bound } in self.reachable(call) {
                out.bool(true);
                [service.program, service.version, transport.protocol(), bound.port().into()]
                    .into_iter()
                    .for_each(|word| out.u32(word));
            }
        } else {
            for &Listed { service, transport, bound } in &self.listed {
                out.bool(true);
                Mapping::new(service, transport, bound).encode(out);
            }
        }
        out.bool(false);
    }
}

impl Program for Binder {
    fn number(&self) -> u32 {
        PROGRAM
    }

    fn versions(&self) -> RangeInclusive<u32> {
        PORTMAP..=RPCBIND_4
    }

    fn udp(&self, _: u32) -> Udp {
        Udp::Always
    }

    fn changes_state(&self, _: u32, _: u32) -> bool {
        false
    }

    fn call(&self, call: &Call, args: &mut Decoder, out: &mut Encoder) -> Result<(), Fault> {
        let transport = if call.connection.is_some() { Transport::Tcp } else { Transport::Udp };
        self.answer(call, transport, args, out)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::Auth;
    use crate::portmap::wire::RPCBIND_3;

    const NFS: Service = Service { program: 100_003, version: 3 };
    const NSM: Service = Service { program: 100_024, version: 1 };

    fn ask(
        (transport, local): (Transport, &str),
        (version, procedure): (u32, u32),
        args: &[u32],
    ) -> Result<Vec<u8>, Fault> {
        let listening = ["0.0.0.0:2049", "[::1]:2050"].map(|text| text.parse().unwrap());
        let local = SocketAddr::new(local.parse().unwrap(), PORT);
        let (auth, will_block) = (Auth::None, &|| ());
        let call = Call {
            xid: 1,
            version,
            procedure,
            auth,
            peer: local,
            local,
            connection: None,
            will_block,
            arrived: Instant::now(),
        };
        let args: Vec<_> = args.iter().flat_map(|word| word.to_be_bytes()).collect();
        let mut reply = Vec::new();
        let binder = Binder::new(&[(NFS, Transport::Tcp), (NSM, Transport::Udp)], &listening);
        binder.answer(&call, transport, &mut Decoder::new(&args), &mut Encoder::new(&mut reply))?;
        Ok(reply)
    }

    #[test]
    fn getport_goes_by_the_protocol_asked_for() {
        let port = |program, version, protocol| {
            let args = [program, version, protocol, 0];
            let reply = ask((Transport::Udp, "192.0.2.1"), (PORTMAP, GETADDR), &args).unwrap();
            Decoder::new(&reply).u32().unwrap()
        };
        assert_eq!([port(NFS.program, 3, 6), port(NFS.program, 4, 6)], [2049, 2049]);
        assert_eq!([port(NFS.program, 3, 17), port(7, 3, 6), port(PROGRAM, 2, 17)], [0, 0, 111]);
        assert_eq!([port(NSM.program, 1, 17), port(NSM.program, 1, 6)], [2049, 0]);
    }

    #[test]
    fn getaddr_goes_by_the_address_and_transport_of_the_call() {
        let address = |via, procedure, version| {
            let reply = ask(via, (RPCBIND_4, procedure), &[NFS.program, version, 0, 0, 0]).unwrap();
            String::from_utf8(Decoder::new(&reply).opaque(99).unwrap().to_vec()).unwrap()
        };
        assert_eq!(address((Transport::Tcp, "192.0.2.1"), GETADDR, 4), "192.0.2.1.8.1");
        assert_eq!(address((Transport::Tcp, "::1"), GETVERSADDR, 3), "::1.8.2");
        assert_eq!(address((Transport::Tcp, "::1"), GETVERSADDR, 4), "");
        assert_eq!(address((Transport::Tcp, "2001:db8::1"), GETADDR, 3), "");
        assert_eq!(address((Transport::Udp, "::1"), GETADDR, 3), "");
    }

    #[test]
    fn refuses_to_register_to_forward_and_to_dump_over_udp() {
        let (tcp, udp, callit) = ((Transport::Tcp, "::1"), (Transport::Udp, "::1"), 5);
        for version in [PORTMAP, RPCBIND_3, RPCBIND_4] {
            assert_eq!(ask(tcp, (version, SET), &[7, 1, 0, 0, 0]), Ok(vec![0; 4]));
            assert_eq!(ask(tcp, (version, UNSET), &[NFS.program, 3, 0, 0, 0]), Ok(vec![0; 4]));
            assert_eq!(ask(tcp, (version, callit), &[]), Err(Fault::NoSuchProcedure));
            assert_eq!(ask(udp, (version, DUMP), &[]), Err(Fault::NoSuchProcedure));
            let dump = ask(tcp, (version, DUMP), &[]).unwrap();
            assert!(dump.chunks(4).any(|word| word == NFS.program.to_be_bytes()));
        }
    }
}
