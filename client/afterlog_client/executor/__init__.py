"""Carries out undos, probes and resumes, which it pulls from the ledger or is sent."""
