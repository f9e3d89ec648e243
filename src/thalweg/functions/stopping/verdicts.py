"""What the stopping rule for a function can find, in the words that the user reads."""

from thalweg.core.status import Status, Verdict

UNDECIDED = Verdict()
WITHIN_TOL = Verdict(Status.STATIONARY, "x is stationary: a Newton step would change it by less than tol.")
TO_ROUNDING = Verdict(Status.STATIONARY, "x is stationary: what is left to gain is below the rounding of f.")
NO_GRADIENT = Verdict(
    Status.NOT_FINITE, "The gradient is NaN or infinite at the start. Choose an x0 where f is differentiable."
)
SADDLE = Verdict(
    Status.SADDLE,
    "x is a saddle point, a kink or on a plateau, not a minimum: f is lower beside it. Use method='auto', "
    "which leaves such points, or move the start.",
)
FLAT = Verdict(
    Status.STALLED,
    "f has one value at x and all around it, so nothing shows the way down. Check that f depends on x, or "
    "start where it does not underflow or saturate.",
)
WRONG_GRADIENT = Verdict(
    Status.WRONG_GRADIENT,
    "The gradient does not match the changes of f. Find the wrong entry with check_gradient, or leave "
    "grad out to have it derived.",
)
WRONG_TRACE = Verdict(
    Status.WRONG_GRADIENT,
    "The derived gradient does not match the changes of f, and there are too many variables for differences. "
    "Pass grad, or take out of f what hides x from a trace, such as a check of its type or a detach().",
)
UNBOUNDED = Verdict(
    Status.UNBOUNDED,
    "f has no minimum this way: it is unbounded below, or levels off only as x runs to infinity. Check "
    "its sign, or add bounds or a penalty.",
)
POLE = Verdict(
    Status.UNBOUNDED,
    "f is unbounded below at x, as a logarithm is at zero. Keep x away from there with bounds or a penalty.",
)
KINK = Verdict(
    Status.STALLED,
    "f is not smooth at x, so no gradient can show whether this is a minimum. Smooth its abs or max, or "
    "express the kink as bounds.",
)
NOISY = Verdict(
    Status.NOISE_FLOOR,
    "f or its gradient is too noisy near x to show a minimum. Fix its random seed, do not round it, and "
    "tighten the tolerances of any solver that it calls.",
)
EDGE = Verdict(
    Status.STALLED, "f is NaN or infinite just downhill of x, where its domain ends. State that edge as bounds."
)
DIVERGED = Verdict(Status.DIVERGED, "f keeps growing: the step is too long. Shorten it, or give none.")
# These have no status: they are added to the loop's own message.
RISEN = Verdict(message="f is higher than at the start, so the step may be too long.")
ROUGH = Verdict(message="f may have a kink or noise here: smooth its abs or max, or pass an exact grad.")
