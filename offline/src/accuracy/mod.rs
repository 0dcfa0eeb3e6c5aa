//! How closely decoders reproduce a head: a study of several methods and orders, and its report.

mod charts;
mod page;
pub mod speakers;

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use pinna_datasets::sofa::{Sofa, write_filters, write_head};
use pinna_datasets::{FileError, builtin, write_wav};
use pinna_dsp::Executor;
use pinna_dsp::executor::for_each;
use pinna_scene::decoders::Cache;
use pinna_scene::head::{self, HeadOptions, LoadError};
use pinna_spatial::decoder::{Decoder, DesignError, Method, Request};
use pinna_spatial::harmonics::channels;
use pinna_spatial::score::{Score, score};
use pinna_spatial::{Coverage, Head};
use serde::{Serialize, Serializer};

use crate::{Cancelled, Progress};

/// Why a study failed.
#[derive(Debug, thiserror::Error)]
pub enum StudyError {
    /// The head could not be loaded.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A decoder could not be designed.
    #[error("{head}: {reason}")]
    Design {
        /// The head's file or name.
        head: String,
        /// The cause and the remedy.
        reason: DesignError,
    },
    /// The caller stopped it.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Which decoders to design: every method at every order.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// A SOFA file; by default, the built-in head.
    pub head: Option<&'a Path>,
    /// What to do to the head first.
    pub options: &'a HeadOptions,
    /// The methods.
    pub methods: &'a [Method],
    /// The orders; by default, all that the head carries.
    pub orders: Option<&'a [usize]>,
    /// The filters' rate; by default, the head's.
    pub sample_rate: Option<u32>,
    /// The filters' length.
    pub taps: Option<usize>,
}

/// A head and the decoders designed for it. As JSON it is what `pinna decoder --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// What the head is, and what was done to it.
    #[serde(rename = "head")]
    pub facts: HeadFacts,
    /// By order, then by method.
    pub decoders: Vec<Entry>,
    #[serde(skip)]
    head: Head,
}

/// The head of a study, as [`Coverage`] describes it.
#[derive(Clone, Debug, Serialize)]
pub struct HeadFacts {
    /// Its file, or the built-in head's name.
    pub name: String,
    /// Its licence, or whom to cite.
    pub terms: Option<String>,
    /// The file's attributes that say who measured it, cut to what a written file has room for.
    #[serde(skip)]
    credits: Vec<(&'static str, String)>,
    /// What was done to it.
    pub options: HeadOptions,
    /// In Hz.
    pub sample_rate: u32,
    /// How many directions were measured.
    pub directions: usize,
    /// The measured distance that is used.
    pub distance_m: f64,
    /// The radius of the sphere with the same delays, after any scaling.
    pub radius_m: Option<f64>,
    /// The share of the sphere that is covered.
    pub coverage: f64,
    /// The lowest and the highest elevation.
    pub elevation_deg: [f64; 2],
    /// The largest angle from any direction to a measurement.
    pub largest_gap_deg: f64,
    /// The highest order that it carries.
    pub highest_order: usize,
}

/// One decoder of a study.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// How it was designed.
    #[serde(serialize_with = "by_name")]
    pub method: Method,
    /// Its ambisonic order.
    pub order: usize,
    /// Its rate in Hz.
    pub sample_rate: u32,
    /// The length of its filters.
    pub taps: usize,
    /// Their common lead-in.
    pub lead_frames: usize,
    /// The same in milliseconds.
    pub lead_ms: f64,
    /// Its errors, once the study is scored.
    #[serde(flatten)]
    pub score: Option<Score>,
    /// The filters.
    #[serde(skip)]
    pub decoder: Decoder,
}

fn by_name<S: Serializer>(method: &Method, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(method)
}

impl Study {
    /// Loads the head and designs the decoders, without scoring them.
    pub fn design(
        plan: Plan<'_>,
        cache: &Cache,
        executor: &dyn Executor,
        progress: &dyn Progress,
    ) -> Result<Self, StudyError> {
        let head = head::load(plan.head, plan.options)?;
        let facts = HeadFacts::of(&head, plan);
        let carried: Vec<usize> = (1..=facts.highest_order.max(1)).collect();
        let (sample_rate, taps) = (plan.sample_rate.unwrap_or(head.sample_rate()), plan.taps);
        let at_order = |&order: &usize| {
            plan.methods.iter().map(move |&method| Request { method, order, sample_rate, taps })
        };
        let requests = plan.orders.unwrap_or(&carried).iter().flat_map(at_order);
        let mut jobs: Vec<_> = requests.map(|request| (request, Err(Cancelled.into()))).collect();
        let (count, done) = (jobs.len() as f64, AtomicUsize::new(0));
        let design = |request: &Request| -> Result<Entry, StudyError> {
            progress.advance(done.load(Ordering::Relaxed) as f64 / count)?;
            let failed = |reason| StudyError::Design { head: facts.name.clone(), reason };
            let decoder = cache.design(&head, request, executor).map_err(failed)?;
            done.fetch_add(1, Ordering::Relaxed);
            Ok(Entry::new(request.method, decoder))
        };
        for_each(executor, &mut jobs, |_, (request, entry)| *entry = design(request));
        let decoders = jobs.into_iter().map(|(_, entry)| entry).collect::<Result<_, _>>()?;
        Ok(Self { facts, decoders, head })
    }

    /// Scores every decoder against the head.
    pub fn score(&mut self, executor: &dyn Executor) {
        let decoders: Vec<&Decoder> = self.decoders.iter().map(|entry| &entry.decoder).collect();
        let scores = score(&self.head, &decoders, executor);
        self.decoders.iter_mut().zip(scores).for_each(|(entry, score)| entry.score = Some(score));
    }

    /// Writes one decoder's filters: as SOFA if the name ends in `.sofa`, and otherwise as WAV.
    pub fn write_filters(&self, entry: &Entry, path: &Path) -> Result<(), FileError> {
        let filters = entry.decoder.filters.block();
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sofa")) {
            return write_wav(path, filters, entry.sample_rate).map(drop);
        }
        let comment = format!(
            "{entry}. Measurements are AmbiX channels (ACN, SN3D); receivers are the left and right ear."
        );
        let attributes = self.attributes("Binaural decoder", &comment);
        write_filters(path, filters, entry.sample_rate, channels(entry.order), &attributes)
    }

    /// Writes the head as the decoders saw it, as SOFA.
    pub fn write_head(&self, path: &Path) -> Result<(), FileError> {
        let comment = format!("Processing: {}.", self.facts.processing());
        write_head(path, &self.head, &self.attributes("Head processed by pinna", &comment))
    }

    /// What is made from a head keeps its terms and credits. SOFA readers need short attributes.
    fn attributes<'a>(&'a self, title: &'a str, comment: &'a str) -> Vec<(&'a str, &'a str)> {
        let short = |text: &'a str, bytes: usize| &text[..text.floor_char_boundary(bytes)];
        let terms = self.facts.terms.as_deref().map(|terms| {
            ("License", if terms.len() <= 700 { terms } else { "As the file named in Origin" })
        });
        let origin = ("Origin", short(&self.facts.name, 200));
        [("Title", title), ("Comment", short(comment, 300)), origin]
            .into_iter()
            .chain(terms)
            .chain(self.facts.credits.iter().map(|(name, text)| (*name, text.as_str())))
            .collect()
    }

    /// The decoders that have been scored.
    fn scored(&self) -> impl Iterator<Item = (&Entry, &Score)> + Clone {
        self.decoders.iter().filter_map(|entry| Some((entry, entry.score.as_ref()?)))
    }
}

impl HeadFacts {
    fn of(head: &Head, plan: Plan<'_>) -> Self {
        let coverage = Coverage::of(head);
        let sofa = plan.head.and_then(|path| Sofa::open(path).ok());
        let attribute = |name| sofa.as_ref()?.attribute(name);
        let room = [
            ("Organization", 100),
            ("AuthorContact", 80),
            ("DatabaseName", 40),
            ("References", 240),
        ];
        let credits = room.into_iter().filter_map(|(name, bytes)| {
            attribute(name).map(|text| (name, text[..text.floor_char_boundary(bytes)].to_owned()))
        });
        let terms = match plan.head {
            Some(_) => attribute("License").map(Into::into),
            None => Some(format!("Free to use; cite {}", builtin::CREDIT)),
        };
        Self {
            name: head::name(plan.head),
            terms,
            credits: credits.collect(),
            options: plan.options.clone(),
            sample_rate: head.sample_rate(),
            directions: coverage.directions,
            distance_m: coverage.distance,
            radius_m: head.scaled_radius().or_else(|| head.radius()),
            coverage: coverage.share,
            elevation_deg: coverage.elevation_deg,
            largest_gap_deg: coverage.largest_gap_deg,
            highest_order: coverage.order,
        }
    }

    /// The options in words.
    fn processing(&self) -> String {
        let HeadOptions { distance: _, scale, radius, diffuse_field, headphones, headphone_filter } =
            &self.options;
        let steps = [
            scale.map(|scale| format!("scaled by {scale}")),
            radius.map(|radius| format!("scaled to a radius of {radius} m")),
            diffuse_field.then(|| "diffuse-field equalised".to_owned()),
            headphones
                .as_ref()
                .map(|path| format!("equalised for the headphones {}", path.display())),
            headphone_filter.as_ref().map(|path| format!("filtered by {}", path.display())),
        ];
        let steps: Vec<String> = steps.into_iter().flatten().collect();
        if steps.is_empty() { "none".to_owned() } else { steps.join(", ") }
    }
}

impl Entry {
    fn new(method: Method, decoder: Decoder) -> Self {
        Self {
            method,
            order: decoder.order(),
            sample_rate: decoder.sample_rate,
            taps: decoder.filters.frames(),
            lead_frames: decoder.lead,
            lead_ms: 1e3 * decoder.lead as f64 / f64::from(decoder.sample_rate),
            score: None,
            decoder,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, order, sample_rate, taps, lead_frames, lead_ms, .. } = self;
        write!(
            formatter,
            "{method}, order {order}: {} filters of {taps} taps at {sample_rate} Hz, with a lead-in of \
             {lead_frames} frames ({lead_ms:.2} ms)",
            2 * channels(*order)
        )
    }
}
