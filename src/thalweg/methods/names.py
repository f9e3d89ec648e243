"""The methods that can be asked for by name."""

import thalweg
from thalweg.core.method import Method

# Each name and its public class.
NAMES: dict[str, str] = {
    "gd": "GradientDescent",
    "heavy-ball": "HeavyBall",
    "nesterov": "Nesterov",
    "implicit": "Implicit",
    "trust-region": "TrustRegion",
    "lbfgs": "LBFGS",
    "newton": "Newton",
    "sgd": "SGD",
    "adagrad": "AdaGrad",
    "rmsprop": "RMSProp",
    "adam": "Adam",
    "soap": "SOAP",
    "perturbed-gd": "PerturbedGD",
    "svrg": "SVRG",
    "saga": "SAGA",
    "katyusha": "Katyusha",
}


def named(method: str | Method) -> Method:
    """The method of that name, at its defaults, or the object itself."""
    if isinstance(method, Method):
        return method
    name = method.lower().replace("_", "-") if isinstance(method, str) else None
    if name not in NAMES:
        raise ValueError(f"Unknown method {method!r}. Pass a method object, or one of: auto, {', '.join(NAMES)}.")
    return getattr(thalweg, NAMES[name])()
