"""The default fit: one penalised system, grown from the residuals and tuned by REML."""
