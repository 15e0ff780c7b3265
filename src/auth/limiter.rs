//! Slows the guessing of passwords.
//!
//! Failures count against an address and against a user at that address. They never count against
//! a user alone, which would let anyone lock a colleague out.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);
const FAILURES_PER_USER: u32 = 5;
const FAILURES_PER_ADDRESS: u32 = 50;

#[derive(Debug, Default)]
pub(crate) struct Limiter {
    /// Bounded by how many bcrypt checks fit in one window.
    failures: Mutex<HashMap<Source, Failures>>,
    /// Names are hashed because a client chooses their length.
    names: RandomState,
}

type Source = (IpAddr, Option<u64>);

#[derive(Debug)]
struct Failures {
    count: u32,
    until: Instant,
}

impl Limiter {
    /// How long this user must wait before trying again from this address, if at all.
    pub(crate) fn wait(&self, address: IpAddr, user: &str, now: Instant) -> Option<Duration> {
        let failures = self.failures.lock();
        let waits = self.limits(address, user).into_iter().filter_map(|(source, limit)| {
            let seen = failures.get(&source)?;
            (seen.count >= limit && seen.until > now).then(|| seen.until - now)
        });
        waits.max()
    }

    pub(crate) fn record_failure(&self, address: IpAddr, user: &str, now: Instant) {
        let mut failures = self.failures.lock();
        failures.retain(|_, seen| seen.until > now);
        for (source, _) in self.limits(address, user) {
            failures.entry(source).or_insert(Failures { count: 0, until: now + WINDOW }).count += 1;
        }
    }

    fn limits(&self, address: IpAddr, user: &str) -> [(Source, u32); 2] {
        // One IPv6 host commands a whole /64.
        let network = match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        [
            ((network, Some(self.names.hash_one(user))), FAILURES_PER_USER),
            ((network, None), FAILURES_PER_ADDRESS),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn a_user_is_held_off_at_one_address_for_a_minute() {
        let (limiter, now) = (Limiter::default(), Instant::now());
        for _ in 0..FAILURES_PER_USER {
            assert_eq!(limiter.wait(address("192.0.2.1"), "ann", now), None);
            limiter.record_failure(address("192.0.2.1"), "ann", now);
        }
        assert_eq!(limiter.wait(address("192.0.2.1"), "ann", now), Some(WINDOW));
        assert_eq!(limiter.wait(address("192.0.2.2"), "ann", now), None);
        assert_eq!(limiter.wait(address("192.0.2.1"), "bo", now), None);
        assert_eq!(limiter.wait(address("192.0.2.1"), "ann", now + WINDOW), None);
    }

    #[test]
    fn trying_many_names_holds_off_the_whole_network() {
        let (limiter, now) = (Limiter::default(), Instant::now());
        for n in 0..FAILURES_PER_ADDRESS {
            limiter.record_failure(address(&format!("2001:db8::{n}")), &format!("user{n}"), now);
        }
        assert!(limiter.wait(address("2001:db8::ffff"), "another", now).is_some());
        assert!(limiter.wait(address("2001:db8:1::1"), "another", now).is_none());
    }
}
