//! Holds each of a client's connections to the grants, and keeps what the client reports.
//!
//! Brokers name the addresses that a client goes on to, so checking the connector's own is not enough.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList, bindings};
use tokio::sync::oneshot;
use weir_core::{Error, ErrorKind};

use crate::Permit;

pub struct Guard {
    permit: Permit,
    /// Why the client cannot go on.
    failure: Mutex<Option<Error>>,
    last_complaint: Mutex<Option<String>>,
    /// Why the group's offsets were last not taken.
    pub uncommitted: Mutex<Option<KafkaError>>,
    /// librdkafka's latest, in JSON.
    pub statistics: Mutex<Option<Vec<u8>>>,
}

impl Guard {
    pub(super) fn new(permit: Permit) -> Self {
        let (failure, last_complaint, uncommitted, statistics) = Default::default();
        Self { permit, failure, last_complaint, uncommitted, statistics }
    }

    pub fn check(&self) -> Result<(), Error> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Most errors are only a code, and the reason came before.
    pub fn explain(&self, error: impl ToString) -> Error {
        let said = [error.to_string()].into_iter().chain(self.last_complaint.lock().clone());
        self.check().err().unwrap_or_else(|| Error::new(ErrorKind::Unavailable, Vec::from_iter(said).join(": ")))
    }

    fn admits(&self, broker: &str, address: SocketAddr) -> bool {
        let host = broker.rsplit_once(':').map_or(broker, |(host, _)| host);
        let refusal = self.permit.check_address(host, address).err();
        let is_admitted = refusal.is_none();
        // The host may have another address that is granted, so this alone ends nothing.
        if let Some(Error { message, hint, .. }) = refusal {
            *self.last_complaint.lock() = Some(format!("{message} ({})", hint.unwrap_or_default()));
        }
        is_admitted
    }
}

impl ClientContext for Guard {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn stats_raw(&self, statistics: &[u8]) {
        *self.statistics.lock() = Some(statistics.to_vec());
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(AllBrokersDown) => {}
            Some(Authentication | SSL | Fatal) => {
                *self.failure.lock() = Some(Error::new(ErrorKind::Unavailable, reason))
            }
            // A refusal by `admits` comes back as this, and has said more.
            _ if reason.contains("Permission denied") && self.last_complaint.lock().is_some() => {}
            _ => *self.last_complaint.lock() = Some(reason.to_owned()),
        }
    }
}

impl ConsumerContext for Guard {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        *self.uncommitted.lock() = result.err();
    }
}

impl ProducerContext for Guard {
    type DeliveryOpaque = Box<oneshot::Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, outcome: Self::DeliveryOpaque) {
        _ = outcome.send(result.as_ref().map(drop).map_err(|(error, _)| error.clone()));
    }
}

/// Tells a client that has no brokers yet where they are. The Rust wrapper has no way to set the callback earlier.
#[allow(unsafe_code)]
pub(super) fn start(client: &Client<Guard>, brokers: &CStr) {
    // SAFETY: the configuration is the client's own heap memory. Only a thread that connects to a broker reads this
    // field, and the second call starts the first of those.
    unsafe {
        bindings::rd_kafka_conf_set_connect_cb(bindings::rd_kafka_conf(client.native_ptr()).cast_mut(), Some(connect));
        bindings::rd_kafka_brokers_add(client.native_ptr(), brokers.as_ptr());
    }
}

/// Called with the very address that is to be connected to. Gives 0, or an `errno`.
#[allow(unsafe_code)]
unsafe extern "C" fn connect(
    socket: c_int,
    address: *const libc::sockaddr,
    length: c_int,
    broker: *const c_char,
    guard: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka passes a whole address of the family that it names, a string that ends in NUL, and the
    // client's context, which `start` has seen to be a `Guard` and which outlives the client's threads.
    let (ip, port, broker, guard) = unsafe {
        let (ip, port) = match c_int::from((*address).sa_family) {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                (IpAddr::from(address.sin_addr.s_addr.to_ne_bytes()), address.sin_port)
            }
            libc::AF_INET6 => {
                let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                (IpAddr::from(address.sin6_addr.s6_addr), address.sin6_port)
            }
            _ => return libc::EAFNOSUPPORT,
        };
        (ip, u16::from_be(port), CStr::from_ptr(broker), &*guard.cast::<Guard>())
    };
    if !guard.admits(&broker.to_string_lossy(), SocketAddr::new(ip, port)) {
        return libc::EACCES;
    }
    // SAFETY: these are the arguments that librdkafka would have passed itself.
    if unsafe { libc::connect(socket, address, length as libc::socklen_t) } == 0 {
        return 0;
    }
    std::io::Error::last_os_error().raw_os_error().filter(|code| *code != libc::EINPROGRESS).unwrap_or(0)
}
