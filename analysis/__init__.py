"""From records to answers: tables, thresholds, exponents, figures and the report."""
