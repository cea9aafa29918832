//! Generates the text of a field together with its values, so the evaluator needs no parser.

use std::iter;

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, Weekday};
use springtide_schedule::Dialect;

pub(crate) struct Field {
    pub(crate) text: String,
    values: Vec<i16>,
}

impl Field {
    pub(crate) fn single(value: i16) -> Self {
        Self { text: value.to_string(), values: vec![value] }
    }

    fn all(min: i16, max: i16) -> Self {
        Self { text: "*".into(), values: (min..=max).collect() }
    }

    pub(crate) fn new(random: &mut Rng, dialect: Dialect, min: i16, max: i16) -> Self {
        let terms: Vec<Self> =
            (0..random.u8(1..=2)).map(|_| Self::term(random, dialect, min, max)).collect();
        let texts: Vec<&str> = terms.iter().map(|term| &*term.text).collect();
        Self {
            text: texts.join(","),
            values: terms.iter().flat_map(|term| term.values.clone()).collect(),
        }
    }

    fn term(random: &mut Rng, dialect: Dialect, min: i16, max: i16) -> Self {
        let (a, b) = (random.i16(min..=max), random.i16(min..=max));
        let (text, values): (String, Vec<i16>) = match random.u8(..8) {
            0 => ("*".into(), (min..=max).collect()),
            1 => (a.to_string(), (a..=max).collect()),
            2..5 => return Self::single(a),
            _ if a > b && dialect == Dialect::Quartz && min < 1970 => {
                (format!("{a}-{b}"), (a..=max).chain(min..=b).collect())
            }
            _ => (format!("{}-{}", a.min(b), a.max(b)), (a.min(b)..=a.max(b)).collect()),
        };
        if text.contains(['*', '-']) && random.bool() {
            return Self { text, values };
        }
        let step = random.usize(1..12);
        Self { text: format!("{text}/{step}"), values: values.into_iter().step_by(step).collect() }
    }

    pub(crate) fn contains(&self, value: impl Into<i16>) -> bool {
        self.values.contains(&value.into())
    }

    pub(crate) fn is_wildcard(&self, count: i16) -> bool {
        self.text.starts_with('*')
            || self.text.starts_with("0/")
            || (0..count).all(|value| self.contains(value))
    }
}

struct DayField {
    text: String,
    matches: Box<dyn Fn(Date) -> bool>,
}

impl DayField {
    fn new(text: impl Into<String>, matches: impl Fn(Date) -> bool + 'static) -> Self {
        Self { text: text.into(), matches: Box::new(matches) }
    }

    fn of_month(random: &mut Rng, dialect: Dialect) -> Self {
        let (day, offset) = (random.i8(1..=31), random.i8(1..=30));
        match random.u8(..if dialect == Dialect::Quartz { 10 } else { 7 }) {
            0 => Self::new("L", |date| date == date.last_of_month()),
            1 => Self::new(format!("L-{offset}"), move |date| {
                date + offset.days() == date.last_of_month()
            }),
            2 => Self::new("LW", |date| is_nearest_weekday(date, date.days_in_month())),
            3 => Self::new(format!("{day}W"), move |date| is_nearest_weekday(date, day)),
            7 => Self::new(format!("L-{offset}W"), move |date| {
                is_nearest_weekday(date, date.days_in_month() - offset)
            }),
            8 | 9 => Self::new(format!("{day}C"), move |date| date.day() == day),
            _ => {
                let field = Field::new(random, dialect, 1, 31);
                Self::new(field.text.clone(), move |date| field.contains(date.day()))
            }
        }
    }

    fn of_week(random: &mut Rng, dialect: Dialect) -> Self {
        let is_quartz = dialect == Dialect::Quartz;
        let is_weekday = move |date: Date, number: i16| {
            i16::from(date.weekday().to_sunday_zero_offset()) == (number - i16::from(is_quartz)) % 7
        };
        // Spring's `*` starts at Monday.
        let min = i16::from(dialect != Dialect::Unix);
        let (day, nth) = (random.i16(min..=7), random.i8(1..=5));
        match random.u8(..if is_quartz { 5 } else { 4 }) {
            0 => Self::new(format!("{day}L"), move |date| {
                is_weekday(date, day) && (date + 7.days()).month() != date.month()
            }),
            1 => Self::new(format!("{day}#{nth}"), move |date| {
                date.nth_weekday_of_month(nth, date.weekday()).ok() == Some(date)
                    && is_weekday(date, day)
            }),
            4 => Self::new(format!("{day}C"), move |date| is_weekday(date, day)),
            _ => {
                let Field { text, values } = Field::new(random, dialect, min, 7);
                Self::new(text, move |date| values.iter().any(|&day| is_weekday(date, day)))
            }
        }
    }
}

pub(crate) fn iterate_days_from(first: Date) -> impl Iterator<Item = Date> {
    iter::successors(Some(first), |date| date.tomorrow().ok())
}

fn is_nearest_weekday(date: Date, target: i8) -> bool {
    let month =
        iterate_days_from(date.first_of_month()).take_while(|day| day.month() == date.month());
    let weekdays =
        month.filter(|day| !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday));
    (1..=date.days_in_month()).contains(&target)
        && (date.day() - target).abs() <= 2
        && weekdays.min_by_key(|day| (day.day() - target).abs()) == Some(date)
}

/// Everything after the hour field.
pub(crate) struct Days {
    pub(crate) text: String,
    of_month: DayField,
    of_week: DayField,
    either: bool,
    months: Field,
    years: Option<Field>,
}

impl Days {
    pub(crate) fn all(dialect: Dialect) -> Self {
        let any = || DayField::new("*", |_| true);
        let of_week = if dialect == Dialect::Quartz { DayField::new("?", |_| true) } else { any() };
        Self::from_fields(dialect, any(), Field::all(1, 12), of_week, None)
    }

    pub(crate) fn new(random: &mut Rng, dialect: Dialect) -> Self {
        let is_quartz = dialect == Dialect::Quartz;
        let any = || DayField::new(if is_quartz { "?" } else { "*" }, |_| true);
        let (of_month, of_week) = match random.u8(..if is_quartz { 2 } else { 3 }) {
            0 => (DayField::of_month(random, dialect), any()),
            1 => (any(), DayField::of_week(random, dialect)),
            _ => (DayField::of_month(random, dialect), DayField::of_week(random, dialect)),
        };
        let months =
            if random.bool() { Field::all(1, 12) } else { Field::new(random, dialect, 1, 12) };
        let years =
            (is_quartz && random.u8(..4) == 0).then(|| Field::new(random, dialect, 1970, 2099));
        Self::from_fields(
            dialect,
            of_month,
            months,
            of_week,
            years.filter(|years| years.text != "*"),
        )
    }

    fn from_fields(
        dialect: Dialect,
        of_month: DayField,
        months: Field,
        of_week: DayField,
        years: Option<Field>,
    ) -> Self {
        let year = years.as_ref().map_or("", |years| &years.text);
        Self {
            text: format!("{} {} {} {year}", of_month.text, months.text, of_week.text),
            either: dialect == Dialect::Unix
                && !of_month.text.starts_with('*')
                && !of_week.text.starts_with('*'),
            of_month,
            of_week,
            months,
            years,
        }
    }

    pub(crate) fn matches(&self, date: Date) -> bool {
        if !self.months.contains(date.month())
            || self.years.as_ref().is_some_and(|years| !years.contains(date.year()))
        {
            return false;
        }
        let (by_date, by_weekday) = ((self.of_month.matches)(date), (self.of_week.matches)(date));
        if self.either { by_date || by_weekday } else { by_date && by_weekday }
    }

    /// Whether a `C` term names `date`.
    pub(crate) fn defers(&self, date: Date) -> bool {
        self.text.contains('C') && self.matches(date)
    }
}
