//! Limited-memory BFGS with a preconditioner and a backtracking line search (Nocedal and Wright,
//! Numerical Optimization, algorithm 7.4).

use std::collections::VecDeque;

use nalgebra::DVector;

/// A point or a gradient.
pub type Vector = DVector<f32>;

/// How many steps are remembered.
const MEMORY: usize = 12;
/// A step is quartered at most this often before the search gives up.
const RETREATS: usize = 8;

/// Descends from `x` for a fixed number of steps, or until no step helps. `objective` gives the
/// value and the gradient; `precondition` applies an estimate of the inverse Hessian, up to scale.
pub fn minimise(
    mut x: Vector,
    steps: usize,
    mut objective: impl FnMut(&Vector) -> (f64, Vector),
    precondition: impl Fn(&Vector) -> Vector,
) -> Vector {
    let (mut value, mut gradient) = objective(&x);
    // Each step, the change of gradient over it, and their product.
    let mut history: VecDeque<(Vector, Vector, f32)> = VecDeque::new();
    // The first step aims at a twentieth of the value.
    let mut scale = 0.05 * value as f32 / gradient.dot(&precondition(&gradient));
    for _ in 0..steps {
        let mut rest = gradient.clone();
        let mut shares = Vec::new();
        for (step, change, product) in history.iter().rev() {
            let share = step.dot(&rest) / product;
            rest.axpy(-share, change, 1.0);
            shares.push(share);
        }
        let mut step = precondition(&rest) * -scale;
        for ((earlier, change, product), share) in history.iter().zip(shares.iter().rev()) {
            step.axpy(-share - change.dot(&step) / product, earlier, 1.0);
        }

        let descends = |_| {
            let (lower, slope) = objective(&(&x + &step));
            let enough = lower < value + 1e-4 * f64::from(gradient.dot(&step)).min(0.0);
            if !enough {
                step *= 0.25;
            }
            enough.then_some((lower, slope))
        };
        let Some((lower, slope)) = (0..RETREATS).find_map(descends) else { break };
        x += &step;
        let change = &slope - &gradient;
        (value, gradient) = (lower, slope);
        let product = step.dot(&change);
        if product > 0.0 {
            scale = product / change.dot(&precondition(&change));
            history.push_back((step, change, product));
            if history.len() > MEMORY {
                history.pop_front();
            }
        }
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_bottom_of_rosenbrocks_valley() {
        let valley = |point: &Vector| {
            let (x, across) = (point[0], point[1] - point[0] * point[0]);
            let gradient = vec![2.0 * (x - 1.0) - 400.0 * x * across, 200.0 * across];
            (f64::from((1.0 - x).powi(2) + 100.0 * across * across), gradient.into())
        };
        let found = minimise(vec![0.0, 1.0].into(), 100, valley, Vector::clone);
        assert!(found.iter().all(|x| (x - 1.0).abs() < 1e-3), "{found}");
    }
}
