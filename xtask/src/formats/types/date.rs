use std::fmt;
use std::str::FromStr;

use jiff::civil;

/// A day in UTC, written as it is in versions: `20261105`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(civil::Date);

const FORMAT: &str = "%Y%m%d";

impl From<jiff::Timestamp> for Date {
    fn from(moment: jiff::Timestamp) -> Self {
        Self(jiff::tz::Offset::UTC.to_datetime(moment).date())
    }
}

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let date = civil::Date::strptime(FORMAT, text).ok().filter(|_| text.len() == 8);
        date.map(Self).ok_or_else(|| format!("{text:?} is not a date such as 20261105"))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime(FORMAT).fmt(f)
    }
}

super::stored_as_text!(Date);
