"""The methods that can be asked for by name."""

from thalweg.core.method import Method
from thalweg.methods.gradient_descent import GradientDescent
from thalweg.methods.heavy_ball import HeavyBall
from thalweg.methods.implicit import Implicit
from thalweg.methods.lbfgs import LBFGS
from thalweg.methods.nesterov import Nesterov
from thalweg.methods.newton import Newton
from thalweg.methods.perturbed import PerturbedGD
from thalweg.methods.soap import SOAP
from thalweg.methods.stochastic.adagrad import AdaGrad
from thalweg.methods.stochastic.adam import Adam
from thalweg.methods.stochastic.katyusha import Katyusha
from thalweg.methods.stochastic.rmsprop import RMSProp
from thalweg.methods.stochastic.saga import SAGA
from thalweg.methods.stochastic.sgd import SGD
from thalweg.methods.stochastic.svrg import SVRG
from thalweg.methods.trust_region import TrustRegion

NAMES: dict[str, type[Method]] = {
    "gd": GradientDescent,
    "heavy-ball": HeavyBall,
    "nesterov": Nesterov,
    "implicit": Implicit,
    "trust-region": TrustRegion,
    "lbfgs": LBFGS,
    "newton": Newton,
    "sgd": SGD,
    "adagrad": AdaGrad,
    "rmsprop": RMSProp,
    "adam": Adam,
    "soap": SOAP,
    "perturbed-gd": PerturbedGD,
    "svrg": SVRG,
    "saga": SAGA,
    "katyusha": Katyusha,
}


def named(method: str | Method) -> Method:
    """The method of that name, at its defaults, or the object itself."""
    if isinstance(method, Method):
        return method
    name = method.lower().replace("_", "-") if isinstance(method, str) else None
    if name not in NAMES:
        raise ValueError(f"Unknown method {method!r}. Pass a method object, or one of: auto, {', '.join(NAMES)}.")
    return NAMES[name]()
