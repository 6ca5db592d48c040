//! The exit statuses of the native commands.

/// How a command ended. The worst of several is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    Finding = 1,
    Trouble = 2,
}

impl Status {
    /// At least a finding, if there is one.
    pub fn with_finding(self, is_found: bool) -> Status {
        if is_found {
            self.max(Status::Finding)
        } else {
            self
        }
    }
}
