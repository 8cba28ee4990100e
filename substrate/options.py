"""Options. Each learner extends `Options` with its own."""

from pydantic import BaseModel, ConfigDict, Field

from reverie.substrate.limits import MIN_MEMORY_MB


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=1 << 63)
    key_timeout_seconds: float = Field(0.0, ge=0)  # 0: never. The host keeps the clock.
    token_alert_budget: float = Field(1e-4, ge=0, le=0.5)  # the share of normal tokens that may alert
    key_alert_budget: float = Field(5e-3, ge=0, le=0.5)
    predict_only: bool = False  # no alerts, key scores or forecasts, and none of their cost

    @property
    def scale_mb(self) -> int:
        """The memory that the vocabulary, keys, replay buffer and alert patterns are sized for."""
        return 16 * MIN_MEMORY_MB
