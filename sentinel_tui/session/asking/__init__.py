"""Cards: from the monitor's verdict to the person's answer, and the rules that it leaves."""
