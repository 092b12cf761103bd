//! Which vector instructions our kernels use. `TFARROW_SIMD` caps the choice.

use std::sync::LazyLock;

use super::error::Result;
use super::literal::Literal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    None,
    Neon,
    Avx2,
    /// With VBMI2.
    Avx512,
}

/// A level that this processor has. The unsafe calls of kernels rest on that.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Level);

impl Level {
    /// The widest first.
    pub const NAMED: [(&str, Self); 4] = [
        ("avx512", Self::Avx512),
        ("avx2", Self::Avx2),
        ("neon", Self::Neon),
        ("none", Self::None),
    ];

    /// `None` if this processor lacks it.
    pub fn detect(self) -> Option<Simd> {
        #[cfg(target_arch = "x86_64")]
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let is_there = match self {
            Self::None => true,
            Self::Neon => cfg!(all(target_arch = "aarch64", target_feature = "neon")),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                has!("avx512bw", "avx512vbmi", "avx512vbmi2", "bmi2", "lzcnt", "popcnt")
            }
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        };
        is_there.then_some(Simd(self))
    }
}

impl Simd {
    /// The widest that `TFARROW_SIMD` allows, or none if that variable makes no sense.
    #[inline]
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Simd> =
            LazyLock::new(|| Simd::from_environment().unwrap_or(Simd(Level::None)));
        *CHOSEN
    }

    pub fn from_environment() -> Result<Self> {
        let cap = match std::env::var_os("TFARROW_SIMD").filter(|name| !name.is_empty()) {
            Some(name) => {
                Literal::from(&*name.to_string_lossy()).choice("TFARROW_SIMD", &Level::NAMED)?
            }
            None => Level::Avx512,
        };
        let mut allowed = Level::NAMED.into_iter().skip_while(|(_, level)| *level != cap);
        Ok(allowed.find_map(|(_, level)| level.detect()).unwrap_or(Self(Level::None)))
    }

    #[inline]
    pub fn level(self) -> Level {
        self.0
    }
}
