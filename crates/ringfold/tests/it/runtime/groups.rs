//! Jobs of a group: their messages, and the ways in which they end.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::sleep;
use std::time::Duration;

use ringfold_ckks::{Engine, ParameterSpec};
use ringfold_files::Stored;
use ringfold_ir::{Datum, Error, ErrorKind, Result};
use ringfold_runtime::CkksDatum;
use ringfold_runtime::collectives::{
    Arrival, Group, GroupFault, Job, MAX_FRAME_BYTES, Transport, Values,
};

const SHORT: Duration = Duration::from_millis(600);

fn work_until_stopped(job: &Job) -> Result<()> {
    loop {
        job.poll()?;
        sleep(Duration::from_millis(1));
    }
}

/// One of two ranks, which records the longest frame that it is given.
struct Line(usize, Sender<Vec<u8>>, Mutex<Receiver<Vec<u8>>>, Arc<Mutex<usize>>);

impl Transport for Line {
    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        2
    }

    fn send(&self, _: &[usize], frame: &[u8]) -> Result<()> {
        let mut longest = self.3.lock().unwrap();
        *longest = longest.max(frame.len());
        self.1.send(frame.to_vec()).map_err(|cause| Error::wrap(ErrorKind::Io, cause))
    }

    fn receive(&self, _: &[usize], wait: Duration) -> Result<Option<Arrival>> {
        Ok(self.2.lock().unwrap().recv_timeout(wait).ok().map(|frame| (1 - self.0, Ok(frame))))
    }

    fn flush(&self, _: Duration) -> Result<bool> {
        Ok(true)
    }
}

#[test]
fn a_message_of_any_length_arrives_whole_in_bounded_frames() {
    let (longest, (to_one, at_one), (to_zero, at_zero)) = (Arc::default(), channel(), channel());
    let first = Group::new(Line(0, to_one, at_zero.into(), Arc::clone(&longest)));
    let second = Group::new(Line(1, to_zero, at_one.into(), Arc::clone(&longest)));
    let all = Vec::from_iter(0..=250).repeat(3 * MAX_FRAME_BYTES / 250);
    let half = MAX_FRAME_BYTES / 2;
    let messages = [0, 1, half - 1, half, half + 1, MAX_FRAME_BYTES, all.len()].map(|n| &all[..n]);
    std::thread::scope(|scope| {
        scope.spawn(|| first.job(|job| messages.iter().try_for_each(|m| job.send(&[1], "x", m))));
        let found = second.job(|job| messages.iter().map(|_| job.receive(0, "x")).collect());
        assert!(found.is_ok_and(|found: Vec<_>| found == messages));
    });
    assert!((half..=MAX_FRAME_BYTES).contains(&longest.lock().unwrap()));
    let bytes = messages.iter().map(|message| message.len() as u64).sum();
    assert_eq!((first.traffic().bytes_sent, second.traffic().bytes_received), (bytes, bytes));
}

#[test]
fn an_error_reaches_ranks_that_wait_work_or_have_ended_and_the_group_goes_on() {
    Group::on_threads(4, |group| {
        let fault = group.job(|job| match job.rank() {
            0 => job.receive(1, "never").map(drop),
            1 => work_until_stopped(job),
            2 => {
                job.send(&[0, 3], "unread", b"left over")?;
                Err(Error::new(ErrorKind::Range, "too large"))
            }
            _ => Ok(()),
        });
        let fault = fault.unwrap_err();
        let expected = if group.rank() == 2 { "too large" } else { "rank 2 failed: too large" };
        assert_eq!((fault.kind(), &*fault.to_string()), (ErrorKind::Range, expected));
        let (rank, next) = (group.rank(), (group.rank() + 1) % 4);
        let passed = group.job(|job| {
            job.send_json(&[next], "a number", &rank)?;
            job.receive_json::<usize>((rank + 3) % 4, "a number")
        });
        assert_eq!(passed.unwrap(), (rank + 3) % 4);
    });
}

#[test]
fn a_value_that_cannot_be_encoded_is_quoted_only_on_its_own_rank() {
    let messages = Group::on_threads(2, |group| {
        let fault = ringfold_ckks::Error::NotFinite { index: 4321, value: f64::INFINITY };
        let work = || {
            if group.rank() == 1 { Err(ringfold_dialects::ckks::ckks_error(fault)) } else { Ok(()) }
        };
        group.job(|_| work()).unwrap_err().to_string()
    });
    assert!(messages[1].contains("4321"), "{}", messages[1]);
    assert!(messages[0].starts_with("rank 1 failed") && !messages[0].contains("4321"));
}

#[test]
fn a_panic_reaches_the_others() {
    Group::on_threads(2, |group| {
        let job = || group.job(|job| if job.rank() == 1 { panic!("a bug") } else { Ok(()) });
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)) {
            Ok(outcome) => assert_eq!(outcome.unwrap_err().message(), "rank 1 failed: it panicked"),
            Err(_) => assert_eq!(group.rank(), 1),
        }
    });
}

#[test]
fn a_silent_rank_is_lost_even_to_those_that_compute() {
    let all_done = Barrier::new(3);
    Group::on_threads(3, |group| {
        let group = group.with_timeout(SHORT);
        let outcome = match group.rank() {
            0 => Some(group.job(work_until_stopped)),
            1 => Some(group.job(|job| job.receive(0, "never").map(drop))),
            _ => None,
        };
        all_done.wait();
        let Some(fault) = outcome.map(Result::unwrap_err) else { return };
        assert!(matches!(fault.cause(), Some(GroupFault::Lost { rank: 2, .. })), "{fault}");
        assert!(fault.message().contains("silent for 600ms"), "{fault}");
        assert!(group.job(|_| Ok(())).unwrap_err().to_string().contains("earlier job"));
    });
}

#[test]
fn a_rank_that_has_gone_is_lost_without_a_wait() {
    let faults = Group::on_threads(3, |group| {
        let group = group.with_timeout(Duration::MAX);
        (group.rank() != 1).then(|| group.job(|_| Ok(())).unwrap_err().to_string())
    });
    assert_eq!(
        Vec::from_iter(faults.iter().flatten()),
        ["rank 1 is lost: it has left the group"; 2]
    );
}

#[test]
fn a_rank_that_computes_past_the_limit_is_not_silent() {
    let results = Group::on_threads(3, |group| {
        group.with_timeout(SHORT).job(|job| match job.rank() {
            0 => job.receive(1, "late"),
            1 => {
                sleep(3 * SHORT);
                job.send(&[0], "late", b"done").map(|()| Vec::new())
            }
            _ => Ok(Vec::new()),
        })
    });
    assert_eq!(results.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>(), b"done");
}

#[test]
fn ranks_that_are_out_of_step_do_not_hang() {
    type Work = fn(&Job) -> Result<()>;
    let cases: [(Work, Work, &str); 3] = [
        (|job| job.receive(1, "a").map(drop), |job| job.send(&[0], "b", &[]), "which has sent b"),
        (|job| job.receive(1, "a").map(drop), |_| Ok(()), "which has ended its part"),
        (
            |job| job.receive(1, "a").map(drop),
            |job| job.receive(0, "b").map(drop),
            "no rank has worked",
        ),
    ];
    for (first, second, expected) in cases {
        Group::on_threads(2, |group| {
            let work = [first, second][group.rank()];
            let fault = group.with_timeout(SHORT).job(work).unwrap_err().to_string();
            assert!(fault.contains(expected), "{fault}");
        });
    }
}

#[test]
#[ignore = "waits for 20 s"]
fn ranks_that_wait_for_each_other_do_not_hang_without_a_time_limit() {
    Group::on_threads(3, |group| {
        let next = (group.rank() + 1) % 3;
        let fault =
            group.with_timeout(Duration::MAX).job(|job| job.receive(next, "a")).unwrap_err();
        assert!(fault.to_string().contains("no rank has worked for 20s"), "{fault}");
    });
}

#[test]
fn a_raw_decryption_does_not_travel() {
    let engine = Engine::new(&ParameterSpec::from_levels(13, 1, 30).build().unwrap());
    let (secret, encoded) =
        (engine.generate_secret_key().unwrap(), engine.encode(&[1.0], 0, 1e9).unwrap());
    let ciphertext = engine.encrypt(&encoded, &secret).unwrap();
    let raw = engine.decrypt(&ciphertext, &secret).unwrap();
    let carrier = engine.add_plaintext(&ciphertext, &raw).unwrap();
    let write = |datum| Values::new(Some(&engine)).write(&[datum]).map(drop);
    write(Datum::from_plaintext(encoded)).unwrap();
    write(Datum::from_ciphertext(ciphertext)).unwrap();
    for refused in [
        raw.to_bytes().map(drop),
        carrier.to_bytes().map(drop),
        Datum::from_plaintext(raw.clone()).plaintext().map(drop),
        write(Datum::from_plaintext(raw)),
        write(Datum::from_ciphertext(carrier)),
    ] {
        assert!(refused.unwrap_err().message().contains("raw decryption"));
    }
}

/// One of three ranks. What rank 2 sends to rank 0 never arrives.
struct Torn(usize, Arc<[[Frames; 3]; 3]>);

type Frames = Mutex<VecDeque<Vec<u8>>>;

impl Transport for Torn {
    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        3
    }

    fn send(&self, to: &[usize], frame: &[u8]) -> Result<()> {
        for &rank in to.iter().filter(|&&rank| (self.0, rank) != (2, 0)) {
            self.1[self.0][rank].lock().unwrap().push_back(frame.to_vec());
        }
        Ok(())
    }

    fn receive(&self, from: &[usize], wait: Duration) -> Result<Option<Arrival>> {
        let next =
            |&rank: &usize| Some((rank, Ok(self.1[rank][self.0].lock().unwrap().pop_front()?)));
        Ok(from.iter().find_map(next).or_else(|| {
            sleep(wait.min(Duration::from_millis(1)));
            None
        }))
    }

    fn flush(&self, _: Duration) -> Result<bool> {
        Ok(true)
    }
}

#[test]
fn a_rank_that_is_lost_between_two_jobs_is_named_and_not_the_one_that_it_holds_up() {
    let lines = Arc::default();
    std::thread::scope(|scope| {
        for rank in 0..3 {
            let group = Group::new(Torn(rank, Arc::clone(&lines))).with_timeout(3 * SHORT);
            scope.spawn(move || {
                let first = group.job(|_| Ok(()));
                if rank < 2 {
                    let fault = first.and_then(|()| group.job(|_| Ok(()))).unwrap_err().to_string();
                    assert!(fault.starts_with("rank 2 is lost"), "on rank {rank}: {fault}");
                }
            });
        }
    });
}
