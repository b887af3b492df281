"""Loading plug-ins, and hashing their code so that an edit never reuses old runs. It never imports torch."""
