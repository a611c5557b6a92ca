//! The protocol of one job: messages in frames, heartbeats, and a common end.
//!
//! The last frame that a rank sends to each other rank is an end frame, with its verdict, and a job lasts until every
//! rank's has come. So the next job starts with no frame in flight, also after an error. Until then the rank sends heartbeats,
//! from a thread that also polls while the rank computes. Every wait here ends:
//!
//! - A rank that sends nothing for the time limit is lost.
//! - A wait for a rank that has ended, or that has sent something else, is an error at once.
//! - If all ranks say for some time that they only wait, each waits for another, and that is an error too.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ringfold_ir::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::fault::Verdict;
use super::lock;
use super::{MAX_FRAME_BYTES, Traffic, Transport};

/// The last byte of a frame. A message is any number of pieces, then one with its label and that label's length.
const PIECE: u8 = 0;
const LAST_PIECE: u8 = 1;
const WORKING: u8 = 2;
const WAITING: u8 = 3;
const END: u8 = 4;

const PIECE_BYTES: usize = MAX_FRAME_BYTES / 2;
/// The characters of an error that travel. Even escaped they fit a frame.
const ERROR_CHARACTERS: usize = 100_000;
/// How often a rank polls while it computes. Each time takes the processor from the work.
const TICK: Duration = Duration::from_millis(40);
/// Some transports move a frame only while its sender polls it. It does so this often, once for so many bytes.
const SENDING_TICK: Duration = Duration::from_millis(1);
const SENDING_BYTES: usize = 512 << 10;
/// Heartbeats come at least this often, so that ranks need not share one time limit.
const LONGEST_BEAT: Duration = Duration::from_millis(500);
/// Under any time limit, ranks that all wait this long wait for each other. A frame that is under way takes far less.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(20);

/// What a message is.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Label {
    /// It must be received in the order in which it was sent.
    InOrder(String),
    /// It may be received before or after any other.
    Tagged(usize),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InOrder(what) => f.write_str(what),
            Self::Tagged(tag) => write!(f, "the value with tag {tag}"),
        }
    }
}

struct Peer {
    heard: Instant,
    /// Whether anything has come from it in this job.
    has_spoken: bool,
    pieces: Vec<u8>,
    inbox: VecDeque<(Label, Vec<u8>)>,
    /// Whether nothing more will come from it.
    has_ended: bool,
}

struct State {
    /// By rank. This rank's own has ended from the start.
    peers: Vec<Peer>,
    failure: Option<Verdict>,
    loss: Option<Verdict>,
    /// When this rank last polled, and when any rank was last known to work.
    listened: Instant,
    progress: Instant,
    is_waiting: bool,
    /// Whether this rank has done more than wait since its last heartbeat.
    has_worked: bool,
    /// The short ticks that are left for what it has sent.
    sending_ticks: usize,
    traffic: Traffic,
}

pub(super) struct Protocol {
    pub rank: usize,
    pub size: usize,
    transport: Arc<dyn Transport>,
    timeout: Duration,
    interrupt: fn() -> Result<()>,
    state: Mutex<State>,
    /// Whether the state has a failure or a loss.
    is_stopped: AtomicBool,
    /// Held to receive.
    ear: Mutex<()>,
    /// Held to send. It says whether the end frame has gone.
    mouth: Mutex<bool>,
}

impl Protocol {
    /// After a loss, how long a rank waits for the others to learn of it.
    pub const FAREWELL: Duration = Duration::from_millis(500);

    pub fn new(
        transport: Arc<dyn Transport>,
        timeout: Duration,
        interrupt: fn() -> Result<()>,
    ) -> Self {
        let (rank, size, now) = (transport.rank(), transport.size(), Instant::now());
        let peer = |other| Peer {
            heard: now,
            has_spoken: false,
            pieces: Vec::new(),
            inbox: VecDeque::new(),
            has_ended: other == rank,
        };
        let state = State {
            peers: (0..size).map(peer).collect(),
            failure: None,
            loss: None,
            listened: now,
            progress: now,
            is_waiting: false,
            has_worked: true,
            sending_ticks: 0,
            traffic: Traffic::default(),
        };
        let (state, (is_stopped, ear, mouth)) = (Mutex::new(state), Default::default());
        Self { rank, size, transport, timeout, interrupt, state, is_stopped, ear, mouth }
    }

    pub fn poll(&self) -> Result<()> {
        if !self.is_stopped.load(Relaxed) {
            return Ok(());
        }
        let state = lock(&self.state);
        state.loss.as_ref().or(state.failure.as_ref()).map_or(Ok(()), |own| Err(own.error()))
    }

    /// The loss, if there was one, and the traffic.
    pub fn summary(&self) -> (Option<Verdict>, Traffic) {
        let state = lock(&self.state);
        (state.loss.clone(), state.traffic)
    }

    pub fn lose(&self, rank: usize, message: impl fmt::Display) {
        self.stop(&mut lock(&self.state), Verdict::lost(rank, message));
    }

    fn stop(&self, state: &mut State, verdict: Verdict) {
        if verdict.is_loss() { &mut state.loss } else { &mut state.failure }.get_or_insert(verdict);
        self.is_stopped.store(true, Relaxed);
    }

    pub fn send(&self, to: &[usize], label: &Label, message: &[u8]) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        let (pieces, last) = message.split_at(message.len() - message.len() % PIECE_BYTES);
        for piece in pieces.chunks(PIECE_BYTES) {
            self.poll()?;
            self.emit(&lock(&self.mouth), to, &[piece, &[PIECE]].concat());
        }
        let label = serde_json::to_vec(label).unwrap_or_default();
        let length = (label.len() as u32).to_le_bytes();
        self.emit(&lock(&self.mouth), to, &[last, &label, &length, &[LAST_PIECE]].concat());
        let mut state = lock(&self.state);
        state.traffic.messages_sent += to.len() as u64;
        state.traffic.bytes_sent += (to.len() * message.len()) as u64;
        state.sending_ticks += 1 + to.len() * message.len() / SENDING_BYTES;
        drop(state);
        self.poll()
    }

    fn emit(&self, has_ended: &MutexGuard<'_, bool>, to: &[usize], frame: &[u8]) {
        if !**has_ended && let Err(cause) = self.transport.send(to, frame) {
            self.lose(if let [only] = to { *only } else { self.rank }, cause);
        }
    }

    fn others(&self) -> Vec<usize> {
        (0..self.size).filter(|&rank| rank != self.rank).collect()
    }

    pub fn has_message(&self, from: usize) -> bool {
        lock(&self.state).peers.get(from).is_some_and(|peer| !peer.inbox.is_empty())
    }

    pub fn receive(&self, from: usize, label: &Label) -> Result<Vec<u8>> {
        let (ear, start) = (lock(&self.ear), Instant::now());
        let outcome = loop {
            if let Some(outcome) = self.take(from, label, start).transpose() {
                break outcome;
            }
            self.listen(&ear, TICK);
        };
        let mut state = lock(&self.state);
        (state.is_waiting, state.has_worked) = (false, true);
        outcome
    }

    /// The message, if it has come, or the reason why it never will. This rank has waited for it since `start`.
    fn take(&self, from: usize, label: &Label, start: Instant) -> Result<Option<Vec<u8>>> {
        (self.interrupt)()?;
        self.poll()?;
        let mut state = lock(&self.state);
        let standstill = self.timeout.min(LONGEST_STANDSTILL);
        let deadline = state.progress.max(start) + standstill;
        // A rank that has sent nothing since may be dead, or yet to make the call. The time limit decides that.
        let is_stuck = state.peers.iter().all(|peer| peer.has_ended || peer.heard > deadline);
        state.is_waiting = true;
        let peer = &mut state.peers[from];
        let is_next = |(found, _): &(Label, _)| {
            found == label || matches!((found, label), (Label::InOrder(_), Label::InOrder(_)))
        };
        let cause = match peer.inbox.iter().position(is_next).and_then(|i| peer.inbox.remove(i)) {
            Some((found, message)) if found == *label => return Ok(Some(message)),
            Some((found, _)) => format!("which has sent {found}"),
            None if peer.has_ended => "which has ended its part".into(),
            None if is_stuck => format!("and no rank has worked for {standstill:?}"),
            None => return Ok(None),
        };
        Err(out_of_step(format!("rank {} waits for {label} from rank {from}, {cause}", self.rank)))
    }

    pub fn flush(&self) -> Result<()> {
        while !self.is_flushed(SENDING_TICK) {
            (self.interrupt)()?;
            self.poll()?;
            self.listen(&lock(&self.ear), Duration::ZERO);
        }
        self.poll()
    }

    fn is_flushed(&self, wait: Duration) -> bool {
        self.transport.flush(wait).unwrap_or_else(|cause| {
            self.lose(self.rank, cause);
            true
        })
    }

    /// Takes in one frame if one comes within `wait`, says whether one did, and looks for silent ranks.
    fn listen(&self, _: &MutexGuard<'_, ()>, wait: Duration) -> bool {
        let from = self.unended();
        if from.is_empty() {
            return false;
        }
        let arrival = self.transport.receive(&from, wait);
        let (mut state, now) = (lock(&self.state), Instant::now());
        // A rank that was itself held up has not received what the others sent meanwhile.
        let deaf = now - std::mem::replace(&mut state.listened, now);
        if deaf > wait + TICK + self.timeout / 4 {
            state.peers.iter_mut().for_each(|peer| peer.heard = now.min(peer.heard + deaf));
        }
        if deaf > wait + TICK + LONGEST_BEAT {
            state.progress = now;
        }
        let has_come = matches!(arrival, Ok(Some(_)));
        let mut losses = Vec::new();
        match arrival {
            Ok(None) => {}
            // A rank that has ended may exit.
            Ok(Some((rank, _))) if !from.contains(&rank) => {}
            Ok(Some((rank, Err(cause)))) => losses.push((rank, cause.to_string())),
            Ok(Some((rank, Ok(frame)))) => {
                if self.file(&mut state, rank, frame, now).is_none() {
                    losses.push((rank, "it speaks another protocol".into()));
                }
            }
            Err(cause) => losses.extend(from.iter().map(|&rank| (rank, cause.to_string()))),
        }
        // A rank that has sent nothing may still wait, in the job before, for a third that is lost. It misses fewer ranks
        // than this one, so its limit comes first, and it says which.
        let missed = from.iter().filter(|&&rank| !state.peers[rank].has_spoken).count();
        let steps = if self.size > 2 { missed.min(2) as u32 } else { 0 };
        let grace = Self::FAREWELL.min(self.timeout / 2) * steps;
        let silent = from.iter().filter(|&&rank| {
            let Peer { heard, has_spoken, .. } = state.peers[rank];
            now - heard > self.timeout + if has_spoken { Duration::ZERO } else { grace }
        });
        let limit = || format!("it has been silent for {:?}, the time limit", self.timeout);
        losses.extend(silent.map(|&rank| (rank, limit())));
        for (rank, message) in losses {
            state.peers[rank].has_ended = true;
            self.stop(&mut state, Verdict::lost(rank, message));
        }
        has_come
    }

    fn unended(&self) -> Vec<usize> {
        let state = lock(&self.state);
        (0..self.size).filter(|&rank| !state.peers[rank].has_ended).collect()
    }

    /// Puts a frame of `rank` where it belongs, unless it is malformed.
    fn file(&self, state: &mut State, rank: usize, mut frame: Vec<u8>, now: Instant) -> Option<()> {
        let (kind, peer) = (frame.pop()?, &mut state.peers[rank]);
        peer.has_spoken = true;
        // A rank that was held up may say that it waits before it has read what came meanwhile.
        if now - std::mem::replace(&mut peer.heard, now) > 4 * LONGEST_BEAT {
            state.progress = now;
        }
        match kind {
            WAITING => return Some(()),
            WORKING => {}
            PIECE => {
                peer.pieces.append(&mut frame);
                state.has_worked = true;
            }
            LAST_PIECE => {
                let (rest, length) = frame.split_last_chunk()?;
                let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
                let label = serde_json::from_slice(&rest[start..]).ok()?;
                frame.truncate(start);
                if !peer.pieces.is_empty() {
                    peer.pieces.append(&mut frame);
                    frame = std::mem::take(&mut peer.pieces);
                }
                state.traffic.messages_received += 1;
                state.traffic.bytes_received += frame.len() as u64;
                peer.inbox.push_back((label, frame));
            }
            END => {
                peer.has_ended = true;
                if let Some(verdict) = serde_json::from_slice(&frame).ok()? {
                    self.stop(state, verdict);
                }
            }
            _ => return None,
        }
        state.progress = now;
        Some(())
    }

    fn beat(&self) -> Duration {
        LONGEST_BEAT.min(self.timeout / 5)
    }

    /// Sends heartbeats, and polls while the rank's own thread does not, until the other end of `ended` is dropped.
    pub fn attend(&self, ended: &Receiver<()>) {
        let (others, mut beaten) = (self.others(), Instant::now());
        let mut pause = SENDING_TICK;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if beaten.elapsed() >= self.beat() {
                let mut state = lock(&self.state);
                let is_working = std::mem::take(&mut state.has_worked) || !state.is_waiting;
                drop(state);
                self.emit(
                    &lock(&self.mouth),
                    &others,
                    &[if is_working { WORKING } else { WAITING }],
                );
                beaten = Instant::now();
            }
            pause = TICK.min(self.beat());
            let Ok(ear) = self.ear.try_lock() else { continue };
            if self.listen(&ear, Duration::ZERO) {
                pause = Duration::ZERO;
                continue;
            }
            let ticks = std::mem::take(&mut lock(&self.state).sending_ticks);
            if ticks > 0 && !self.is_flushed(Duration::ZERO) {
                lock(&self.state).sending_ticks += ticks - 1;
                pause = SENDING_TICK;
            }
        }
    }

    /// Ends this rank's part, with its `own` error if it has one, and waits for the other ranks' verdicts.
    pub fn close(&self, own: Option<Error>) -> Result<()> {
        let mut verdict = own.or(self.poll().err()).map(|error| Verdict::of(&error, self.rank));
        if let Some(super::GroupFault::Failed { message, .. }) =
            verdict.as_mut().map(|verdict| &mut verdict.fault)
        {
            *message = message.chars().take(ERROR_CHARACTERS).collect();
        }
        let mut mouth = lock(&self.mouth);
        self.emit(&mouth, &self.others(), &end_frame(verdict.as_ref()));
        *mouth = true;
        drop(mouth);

        // Ranks work as long as they need to. Once the job has failed, they have the time limit to stop.
        let (ear, mut failed, mut lost) = (lock(&self.ear), None, None);
        let is_past = |since: &mut Option<Instant>, limit| {
            since.get_or_insert_with(Instant::now).elapsed() > limit
        };
        while let Some(&rank) = self.unended().first() {
            if lock(&self.state).loss.is_some() {
                if is_past(&mut lost, Self::FAREWELL) {
                    break;
                }
            } else if (verdict.is_some() || self.poll().is_err())
                && is_past(&mut failed, self.timeout + self.beat())
            {
                self.lose(rank, format!("it has not stopped {:?} after an error", self.timeout));
            }
            self.listen(&ear, TICK);
        }
        // Ranks that have received every end frame are in the next job, where this rank would only seem silent.
        let loss = lock(&self.state).loss.clone();
        if loss.is_some() && !verdict.as_ref().is_some_and(Verdict::is_loss) {
            let _mouth = lock(&self.mouth);
            self.transport.send(&self.others(), &end_frame(loss.as_ref())).ok();
        }
        let mut flushing = None;
        while !self.is_flushed(TICK) && lock(&self.state).loss.is_none() {
            if is_past(&mut flushing, self.timeout) {
                self.lose(self.rank, format!("its frames were not taken in {:?}", self.timeout));
            }
        }
        self.poll()?;
        let state = lock(&self.state);
        let mut unread = state.peers.iter().enumerate().filter_map(|(rank, peer)| {
            let (label, _) = peer.inbox.front()?;
            Some(format!("rank {rank} sent {label}, which rank {} never received", self.rank))
        });
        unread.next().map_or(Ok(()), |message| Err(out_of_step(message)))
    }
}

fn end_frame(verdict: Option<&Verdict>) -> Vec<u8> {
    [serde_json::to_vec(&verdict).unwrap_or_default(), vec![END]].concat()
}

fn out_of_step(message: String) -> Error {
    Error::new(ErrorKind::Execution, message)
        .note("Every rank must make the same calls, in the same order.")
}
