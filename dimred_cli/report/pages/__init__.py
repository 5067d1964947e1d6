"""What the comparison report and the explorer put in their HTML pages."""
