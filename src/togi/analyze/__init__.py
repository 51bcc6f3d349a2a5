"""Shows where a model's time goes, what holds it back, and what more cores would buy."""

from togi.analyze.flows import profile_flow
from togi.analyze.models import profile_model
from togi.analyze.profile import Profile

__all__ = ["Profile", "profile_flow", "profile_model"]
