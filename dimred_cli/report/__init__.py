"""What people look at: terminal tables, JSON, plots and the HTML report."""
