//! Lines on standard error. A reader that falls behind loses lines, and never holds up a request.

use std::fmt::Display;
use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

const WAITING_LINES: usize = 4096;
/// Lines gather for so long after a write, so that a busy server does not wake the writer for each.
const PAUSE: Duration = Duration::from_millis(50);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

enum Entry {
    Line(String),
    /// It is dropped once all before it are written.
    Flush(#[expect(dead_code)] SyncSender<()>),
}

pub struct Log(SyncSender<Entry>);

impl Log {
    pub fn start() -> std::io::Result<Self> {
        let (sender, entries) = sync_channel(WAITING_LINES);
        std::thread::Builder::new().name("ringfold-log".into()).spawn(move || {
            while let Ok(first) = entries.recv() {
                for entry in [first].into_iter().chain(entries.try_iter()) {
                    if let Entry::Line(line) = entry {
                        std::io::stderr().write_all(line.as_bytes()).ok();
                    }
                }
                std::thread::sleep(PAUSE);
            }
        })?;
        Ok(Self(sender))
    }

    /// Writes `text` as one line, after the time.
    pub fn say(&self, text: impl Display) {
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        let text = text.to_string().replace(char::is_control, " ");
        self.0.try_send(Entry::Line(format!("{now} {text}\n"))).ok();
    }

    pub fn flush(&self) {
        let (sender, written) = sync_channel(0);
        self.0.try_send(Entry::Flush(sender)).ok();
        written.recv_timeout(FLUSH_TIMEOUT).ok();
    }
}
