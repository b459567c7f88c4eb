"""What SIP says about a call, for captures and for the recording server alike. No I/O."""
